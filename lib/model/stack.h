/* lib/model/stack.h: a sample's stack, which it holds in place of args: frame numbers as varints,
 * root first.
 *
 * No table of stacks is kept, since that would grow with the number of samples. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/bytes.h"

/* No reader makes a deeper stack: speedscope overflows its own at about 3,000. */
#define STACK_MAX_DEPTH 2000

#define STACK_MAX_FRAME_BYTES 5

/* Writes `count` frames that are given leaf first, and returns their end. */
ALWAYS_INLINE char *stack_put_reversed(char *at, const uint32_t *frames, size_t count)
{
	while (count--)
		at = put_short_varint(at, frames[count]);
	return at;
}

/* Makes `stack` hold `count` frames that are given leaf first. */
ALWAYS_INLINE void stack_set_reversed(struct buffer *stack, const uint32_t *frames, size_t count)
{
	stack->len = 0;
	buffer_commit(stack, stack_put_reversed(buffer_room(stack, STACK_MAX_FRAME_BYTES * count),
						frames, count));
}

/* take_varint(), for numbers that mostly take two bytes. */
ALWAYS_INLINE uint32_t stack_take_frame(const char **at)
{
	const uint8_t *bytes = (const uint8_t *)*at;

	if (unlikely(bytes[0] < 0x80 || bytes[1] >= 0x80))
		return (uint32_t)take_varint(at);
	*at += 2;
	return (bytes[0] & 0x7fu) | (uint32_t)bytes[1] << 7;
}

ALWAYS_INLINE void stack_push(struct buffer *stack, uint32_t frame)
{
	buffer_commit(stack, put_varint(buffer_room(stack, STACK_MAX_FRAME_BYTES), frame));
}

/* The length in bytes of the frames that both stacks start with. */
ALWAYS_INLINE size_t stack_shared_bytes(struct str a, struct str b)
{
	size_t len = MIN(a.len, b.len), shared = 0;

	while (shared + 8 <= len && load_u64(a.data + shared) == load_u64(b.data + shared))
		shared += 8;
	while (shared < len && a.data[shared] == b.data[shared])
		shared++;
	while (shared && a.data[shared - 1] & 0x80)
		shared--;
	return shared;
}

#define EACH_FRAME(frame, stack)             \
	for (const char *at_ = (stack).data; \
	     at_ < str_end(stack) && ((frame) = stack_take_frame(&at_));)
