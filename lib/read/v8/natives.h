/* lib/read/v8/natives.h: names addresses in the executable and its shared libraries.
 *
 * Names are on the disk. The reader of a live stream must not wait for that, so it is left waiting
 * with a query, which its owner runs on another thread. */
#pragma once

#include "lib/read/v8/code_map.h"
#include "lib/read/v8/symbols.h"

#define NATIVES_MAX_LIBRARIES 1024
/* V8 logs up to 255 callers and a leaf. */
#define NATIVES_QUERIES_PER_TICK 256

struct library {
	char *path;
	uint64_t start, end; /* `start` is where the file's first byte would lie */
	struct symbol_table *symbols;
	bool tried;
	uint32_t frame, generation;
};

struct natives {
	struct library *libraries;
	size_t count, capacity, reserved_bytes;
	struct code_map known; /* symbols that have been looked up */

	struct library *waits_for; /* NULL unless a name is missing */
	uint64_t wanted_address;
	unsigned queries_left; /* for this tick; after that, frames are named after their library */
};

void natives_init(struct natives *natives, struct origin *origin);
/* One file's several ranges, which share a start, are joined. */
void natives_add_library(struct natives *natives, struct str path, uint64_t start, uint64_t end);
/* The frame of the function at `address`, else of its library, else 0. */
uint32_t natives_frame(struct natives *natives, uint64_t address);
/* While `waits_for` is set. The caller frees the query. */
void natives_make_query(const struct natives *natives, struct symbol_query *query);
/* Takes the answer, and ends the wait. */
void natives_take_answer(struct natives *natives, const struct symbol_query *query);
void natives_free(struct natives *natives);
