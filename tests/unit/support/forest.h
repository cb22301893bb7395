/* Random forests of slices, and the trace events that describe them. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define FOREST_PROCESSES 2
#define NO_SLICE (-1)

struct forest_options {
	size_t slice_count;
	bool async;
	bool ties;     /* slices may share a start or an end, or have no length */
	bool overlaps; /* some slices on threads lie anywhere */
	bool flows;
	bool in_order; /* as a tracer writes them, and with ends that have no name; else shuffled */
	unsigned max_text_bits; /* of the length of a string in the args */
};

/* Slice `i` is named "s<i>", and its args are `i:<i>,text:"...",end:true`. */
struct forest_slice {
	int64_t start_ns, end_ns;
	int pid, tid;
	int parent, root;
	bool async, paired;
	int flow_to; /* the slice that the flow with id `i` leads to */
	struct buffer text;
};

struct forest {
	struct forest_slice *slices;
	size_t count, capacity;
	struct buffer json;
	size_t event_count;
};

struct forest forest_grow(struct forest_options options);
void forest_free(struct forest *forest);
