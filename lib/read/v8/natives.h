/* lib/read/v8/natives.h: names addresses in the executable and its shared libraries.
 *
 * Names are on the disk. The reader of a live stream must not wait for that, so it is left waiting
 * with queries, which its owner runs on another thread. */
#pragma once

#include "lib/read/v8/code_map.h"
#include "lib/read/v8/symbols.h"

#define NATIVES_MAX_LIBRARIES 1024
/* V8 logs up to 255 callers and a leaf. */
#define NATIVES_WAITS_PER_TICK 256
/* Further names take another wait. */
#define NATIVES_QUERIES_PER_WAIT 32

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

	/* The first is needed by the tick that waits, and the others by later ticks. */
	struct wanted_name {
		struct library *library;
		uint64_t offset;
	} wanted[NATIVES_QUERIES_PER_WAIT];
	size_t wanted_count; /* 0 unless the reader waits */
	unsigned waits_left; /* for this tick; after that, frames are named after their library */
};

void natives_init(struct natives *natives, struct origin *origin);
/* One file's several ranges, which share a start, are joined. */
void natives_add_library(struct natives *natives, struct str path, uint64_t start, uint64_t end);
/* The frame of the function at `address`, else of its library, else 0. */
uint32_t natives_frame(struct natives *natives, uint64_t address);
/* Whether `address` is in a library. */
bool natives_covers(const struct natives *natives, uint64_t address);
/* While it waits: asks for the name at `address` too, if that is missing and its library's symbols
 * are loaded. Returns false once there is no room for more. */
bool natives_prefetch(struct natives *natives, uint64_t address);
/* Makes `wanted_count` queries, which the caller frees. */
void natives_make_queries(const struct natives *natives, struct symbol_query *queries);
/* Takes their answers, and ends the wait. */
void natives_take_answers(struct natives *natives, const struct symbol_query *queries);
void natives_free(struct natives *natives);
