/* lib/sourcemap/script.h: what a generated script says of its map, and whether a profile and a map
 * fit it. */
#pragma once

#include "lib/sourcemap/lookup.h"

struct script_comments {
	struct buffer url;            /* of a map in a file of its own */
	struct file_range inline_map; /* empty if there is none */
	struct buffer debug_id;
};

/* Reads the comments that end the script. False if none names a map. */
bool script_read_comments(struct file_range script, struct script_comments *comments);
void script_comments_free(struct script_comments *comments);

/* Sets `is_misplaced` of each lookup. */
void script_check_functions(struct file_range script, struct lookups lookups);

/* Counts the mappings that point into the middle of a word, as few do if the map is the script's.
 */
struct script_fit {
	struct text_cursor cursor;
	text_position previous;
	uint64_t checked, split_words;
};

void script_fit_add(struct script_fit *fit, text_position generated);
bool script_fit_is_good(const struct script_fit *fit);
