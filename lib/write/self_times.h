/* lib/write/self_times.h: makes stacks of nested slices and spans, for formats that hold only
 * stacks.
 *
 * A frame of such a stack is a name or a service. */
#pragma once

#include "lib/model/lane.h"
#include "lib/write/services.h"

/* Set `add` and zero the rest. Free `stack` in the end. */
struct self_times {
	/* `thread` is 0 for a span. */
	void (*add)(struct self_times *times, uint32_t thread, struct str stack, int64_t self_ns);

	uint32_t thread; /* of the lane, or 0 if that is passed over */
	struct buffer stack;
	size_t depth;
	struct {
		size_t stack_bytes;
		int64_t self_ns;
	} slices[LANE_MAX_DEPTH + 1];
};

void self_times_begin_lane(struct self_times *times, const struct lane *lane);
void self_times_open(struct self_times *times, const struct event *slice);
void self_times_close(struct self_times *times);
/* A path starts with its service, and names the service again where a call enters another. A span
 * below LANE_MAX_DEPTH counts for its ancestor at that depth. */
void self_times_add_trace(struct self_times *times, struct services *services,
			  struct span_tree *tree);
struct str self_times_frame_name(const struct services *services, uint32_t frame);
