/* lib/read/perf/frames.h: collects a sample's stack from lines of "address symbol+0x1f (library)".
 *
 * A frame is a function, and its file is its library. */
#pragma once

#include "lib/model/stack.h"
#include "lib/read/origin.h"

/* The cache of lines starts again at this size. */
#define PERF_MAX_KNOWN_BYTES (4 * MiB)

/* Set `origin` and zero the rest. */
struct perf_stack {
	struct origin *origin;
	uint32_t frames[STACK_MAX_DEPTH]; /* leaf first */
	size_t count;
	bool has_more;
	size_t inlined_count; /* of the last frames, which share `inlined_address` */
	uint64_t inlined_address;

	struct interner lines;
	struct perf_line {
		uint32_t frame;
		bool is_inlined;
	} * known;
	size_t capacity;
	uint32_t generation;
	struct buffer name, file;
};

void perf_stack_begin(struct perf_stack *stack);
/* Adds a caller. `line` starts at its address, and 16 bytes after it are readable. False if it has
 * no address. */
bool perf_stack_add(struct perf_stack *stack, struct str line);
/* The stack as a sample holds it. It is never empty. */
struct str perf_stack_end(struct perf_stack *stack);
void perf_stack_free(struct perf_stack *stack);
