/* lib/explain/frame_ranks.h: tells the application's functions from those of its dependencies and
 * its runtime. */
#pragma once

#include "lib/model/catalog.h"

/* How well a frame answers "which function?". 0 stands for one that is not ranked yet. */
enum frame_rank {
	FRAME_GC = 1,
	FRAME_PLACEHOLDER, /* such as "(program)" */
	FRAME_RUNTIME,
	FRAME_DEPENDENCY,
	FRAME_APPLICATION,
};

struct ranked_frame {
	uint32_t rank;
	uint32_t function; /* the frame that stands for all of its function */
	bool is_constructor;
};

/* A cache by frame. Set `catalog` and zero the rest, and free `frames`. */
struct frame_ranks {
	struct catalog *catalog;
	struct ranked_frame *frames;
	size_t capacity;
};

struct ranked_frame frame_ranks_get(struct frame_ranks *ranks, uint32_t number);
