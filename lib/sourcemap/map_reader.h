/* lib/sourcemap/map_reader.h: looks up functions in one source map, in fixed memory. */
#pragma once

#include "lib/sourcemap/lookup.h"

/* Embed it in the caller's state. */
struct map_reader {
	struct file_range map;
	struct file_range script; /* empty if only the map is there */
	struct str script_name;   /* its base name */
	struct str debug_id;      /* the script's; may be empty */
	/* The map has fitted other functions of this script, so these cannot speak against it. */
	bool is_proven;
	/* Returns the name to show for an entry of `sources`, to be freed. Unless `text` is NULL,
	 * it is set to the file if that can be read, and the reader closes it. */
	char *(*find_source)(struct map_reader *reader, struct str source, struct file_range *text);
};

/* Fills in the results. Returns NULL, or why the map cannot be used: there are then no results. The
 * reason quotes none of the map. */
const char *map_reader_run(struct map_reader *reader, struct lookups lookups);
/* Frees the results. */
void lookups_clear(struct lookups lookups);
