/* lib/read/firefox/stacks.h: the strings, frames and stacks of a thread, or those shared by all
 * threads. */
#pragma once

#include "lib/read/firefox/location.h"
#include "lib/read/firefox/table.h"

/* Indexes of the tables. Their keys come first in a thread's key list, and are the only keys of
 * "shared". */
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

/* Each table present in `parts` replaces the current one. */
void stacks_read(struct stacks *stacks, const char *const *parts,
		 const struct locations *locations);
/* For a missing row, they return an empty string and 0. The string is valid as for
 * document_text_at(). */
struct str stacks_string(const struct stacks *stacks, int64_t row);
uint32_t stacks_text(struct stacks *stacks, int64_t row);
/* Fills `frames` leaf first. It has room for STACK_MAX_DEPTH frames, and one slot is left free. */
size_t stacks_walk(const struct stacks *stacks, int64_t row, uint32_t *frames, bool *has_more);
void stacks_get(const struct stacks *stacks, int64_t row, struct buffer *stack);
void stacks_free(struct stacks *stacks);
