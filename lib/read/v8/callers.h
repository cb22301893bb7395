/* lib/read/v8/callers.h: makes the stack of a tick from its list of return addresses.
 *
 * These lists are nine tenths of a log, and most of their addresses are never parsed. The outer
 * callers that a tick shares with the one before stay in place, and the others are looked up by
 * their text. */
#pragma once

#include "lib/read/v8/tick_frames.h"

#define V8_MAX_CALLERS 256
#define V8_MAX_STACK_BYTES (V8_MAX_FRAMES * STACK_MAX_FRAME_BYTES)

/* The callers of the previous tick. Set `count` to 0 to begin, or to forget them. */
struct v8_callers {
	size_t count;
	struct str text;     /* points into the text that is being read */
	uint32_t generation; /* of the catalog */
	/* Outermost first. Each includes the callers outside it. */
	struct v8_caller {
		uint32_t text_bytes, stack_bytes;
	} items[V8_MAX_CALLERS];
	/* It is cut only when two thirds are full, so that the frames of any one address fit. */
	char stack[3 * V8_MAX_STACK_BYTES];
};

/* `line` is a tick's fields, which end with `fields`, its callers. `inner` is what they called,
 * which is at `leaf_address`. The stack lasts until the next call, and may be empty. */
struct str v8_stack_of_tick(struct v8_log *log, struct str line, struct str fields,
			    uint64_t leaf_address, const struct tick_frames *inner);
