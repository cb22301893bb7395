/* lib/read/firefox/stacks.h: the strings, frames and stacks of a thread, or of all that
 * share them. */
#pragma once

#include "lib/read/firefox/location.h"
#include "lib/read/firefox/table.h"

/* Where the tables lie. The keys come first among a thread's, and are all of "shared". */
enum stacks_part {
	PART_STRING_TABLE,
	PART_STRING_ARRAY,
	PART_STACKS,
	PART_FRAMES,
	PART_FUNCTIONS,
	PART_SOURCES,
	PART_RESOURCES,
	PART_LIBRARIES,
	STACKS_PART_COUNT
};

#define STACKS_KEYS                                                                       \
	"stringTable", "stringArray", "stackTable", "frameTable", "funcTable", "sources", \
		"resourceTable", "libs"

/* Set `document` and zero the rest. */
struct stacks {
	struct document *document;
	/* A string is put in the catalog only when used: some are whole screenshots. */
	struct stacks_string {
		const char *at;
		uint32_t text;
	} * strings;
	size_t string_count, string_capacity;
	struct numbers sources, libraries; /* the texts of their names */
	struct numbers frames, callers;    /* by stack; a caller is its row + 1 */
};

/* Each table that `parts` has replaces the one held. */
void stacks_read(struct stacks *stacks, const char *const *parts,
		 const struct locations *locations);
/* Empty, and 0, for a row that there is not. The first is valid as for document_text_at(). */
struct str stacks_string(const struct stacks *stacks, int64_t row);
uint32_t stacks_text(struct stacks *stacks, int64_t row);
/* Leaf first. `frames` has room for STACK_MAX_DEPTH, of which one is left. */
size_t stacks_walk(const struct stacks *stacks, int64_t row, uint32_t *frames, bool *has_more);
void stacks_get(const struct stacks *stacks, int64_t row, struct buffer *stack);
void stacks_free(struct stacks *stacks);
