/* lib/layout/trace_layout.h: gives writers each trace as a tree, and the slowest ones last. */
#pragma once

#include "lib/model/lane.h"

#define SLOW_TRACE_COUNT 10

struct trace_layout {
	/* Set these, and what `tree` needs, and zero the rest. */
	struct writer **writers;
	size_t writer_count;
	struct span_tree tree;

	/* The slowest so far, slowest first. */
	struct held_trace {
		int64_t dur_ns;
		uint32_t name;
		struct buffer events;
	} held[SLOW_TRACE_COUNT + 1];
	size_t held_count, large_count;
	uint64_t trace_count;
	enum trace_rank part_rank; /* of a trace that comes in parts */
	bool is_beside_lanes;      /* the owner sets it if the file has slices outside traces */
};

/* Takes events trace by trace. */
void trace_layout_put(struct trace_layout *layout, const struct event *event);
/* Writes what remains and frees it. Returns 0 or a negative errno. */
int trace_layout_finish(struct trace_layout *layout);
