/* lib/model/stack.h: a sample's stack, which it holds in place of args: frame numbers as varints,
 * root first.
 *
 * No table of stacks is kept, since that would grow with the number of samples. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/bytes.h"

/* No reader makes a deeper stack: speedscope overflows its own at about 3,000. */
#define STACK_MAX_DEPTH 2000

/* Makes `stack` hold `count` frames that are given leaf first. */
ALWAYS_INLINE void stack_set_reversed(struct buffer *stack, const uint32_t *frames, size_t count)
{
	stack->len = 0;

	char *at = buffer_room(stack, 5 * count);

	while (count--)
		at = put_varint(at, frames[count]);
	buffer_commit(stack, at);
}

ALWAYS_INLINE void stack_push(struct buffer *stack, uint32_t frame)
{
	buffer_commit(stack, put_varint(buffer_room(stack, 5), frame));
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
	     at_ < str_end(stack) && ((frame) = (uint32_t)take_varint(&at_));)
