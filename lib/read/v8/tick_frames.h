/* lib/read/v8/tick_frames.h: the frames that an address in a tick stands for, by the code map as it
 * is now. */
#pragma once

#include "lib/model/stack.h"
#include "lib/read/v8/log.h"

/* V8 cuts a stack at 255 frames; inlining and the state add to it. */
#define V8_MAX_FRAMES 1024

/* Leaf first. Set `count` and `catalog`. */
struct tick_frames {
	uint32_t items[V8_MAX_FRAMES];
	size_t count;
	struct catalog *catalog;
};

ALWAYS_INLINE void tick_frames_push(struct tick_frames *frames, uint32_t frame)
{
	if (likely(frames->count < V8_MAX_FRAMES))
		frames->items[frames->count++] = frame;
}

/* The code that holds `address`, or the builtin of which that is a copy, or NULL. */
struct code *v8_find_code(struct v8_log *log, uint64_t address);
/* `address` is inside the instruction that runs, or that made the call. */
void tick_frames_push_code(struct tick_frames *frames, const struct code *code, uint64_t address);
