/* lib/read/v8/natives.h: names addresses in the executable and its shared libraries. */
#pragma once

#include "lib/read/v8/code_map.h"

#define NATIVES_MAX_LIBRARIES 1024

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
};

void natives_init(struct natives *natives, struct origin *origin);
/* One file's several ranges, which share a start, are joined. */
void natives_add_library(struct natives *natives, struct str path, uint64_t start, uint64_t end);
/* The frame of the function at `address`, else of its library, else 0. */
uint32_t natives_frame(struct natives *natives, uint64_t address);
void natives_free(struct natives *natives);
