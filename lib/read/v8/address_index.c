#include "lib/read/v8/address_index.h"

#include <string.h>

#include "lib/base/alloc.h"

#define BLOCK_ITEMS 32
#define CACHE_LINE_BYTES 64

/* Never empty. Any two neighbours together are more than half a block, which bounds the waste. */
struct address_block {
	size_t count;
	uint64_t addresses[BLOCK_ITEMS];
	void *items[BLOCK_ITEMS];
};

/* The position of the last that is at most `address`, or else 0. It compiles without a branch on
 * the data, which could not be predicted. */
ALWAYS_INLINE size_t find(const uint64_t *sorted, size_t count, uint64_t address)
{
	size_t at = 0;

	for (size_t half; (half = count / 2); count -= half)
		at = sorted[at + half] <= address ? at + half : at;
	return at;
}

void *address_index_floor(const struct address_index *index, uint64_t address)
{
	if (!index->block_count || address < index->firsts[0])
		return NULL;

	const struct address_block *block =
		index->blocks[find(index->firsts, index->block_count, address)];

	/* Each step of the search would wait for its own line of the CPU's cache. */
	for (size_t at = 0; at < sizeof(*block); at += CACHE_LINE_BYTES)
		__builtin_prefetch((const char *)block + at);
	return block->items[find(block->addresses, block->count, address)];
}

static void move_items(struct address_block *to, size_t to_at, const struct address_block *from,
		       size_t from_at, size_t count)
{
	memmove(to->addresses + to_at, from->addresses + from_at, count * sizeof(uint64_t));
	memmove(to->items + to_at, from->items + from_at, count * sizeof(void *));
}

/* Moves the blocks from `from` on, and so adds or drops one. */
static void shift_blocks(struct address_index *index, size_t to, size_t from)
{
	size_t count = index->block_count - from;

	index->block_count = to + count;
	ARRAY_RESERVE(index->blocks, index->block_capacity, index->block_count);
	ARRAY_RESERVE(index->firsts, index->first_capacity, index->block_count);
	memmove(index->blocks + to, index->blocks + from, count * sizeof(struct address_block *));
	memmove(index->firsts + to, index->firsts + from, count * sizeof(uint64_t));
}

static struct address_block *add_block(struct address_index *index, size_t number)
{
	shift_blocks(index, number + 1, number);
	return index->blocks[number] = must_alloc(sizeof(struct address_block));
}

static void drop_block(struct address_index *index, size_t number)
{
	free(index->blocks[number]);
	shift_blocks(index, number, number + 1);
}

static void split(struct address_index *index, size_t number)
{
	struct address_block *lower = index->blocks[number], *upper = add_block(index, number + 1);

	lower->count = upper->count = BLOCK_ITEMS / 2;
	move_items(upper, 0, lower, lower->count, upper->count);
	index->firsts[number + 1] = upper->addresses[0];
}

void address_index_add(struct address_index *index, uint64_t address, void *item)
{
	if (!index->block_count)
		add_block(index, 0);

	size_t number = find(index->firsts, index->block_count, address);

	if (index->blocks[number]->count == BLOCK_ITEMS) {
		split(index, number);
		number += address > index->firsts[number + 1];
	}

	struct address_block *block = index->blocks[number];
	size_t at = find(block->addresses, block->count, address);

	at += block->count && address > block->addresses[at];
	move_items(block, at + 1, block, at, block->count++ - at);
	block->addresses[at] = address;
	block->items[at] = item;
	index->firsts[number] = block->addresses[0];
}

static void join_with_next_if_small(struct address_index *index, size_t number)
{
	if (number + 1 >= index->block_count)
		return;

	struct address_block *lower = index->blocks[number], *upper = index->blocks[number + 1];

	if (lower->count + upper->count > BLOCK_ITEMS / 2)
		return;
	move_items(lower, lower->count, upper, 0, upper->count);
	lower->count += upper->count;
	drop_block(index, number + 1);
}

void address_index_remove(struct address_index *index, uint64_t address)
{
	size_t number = find(index->firsts, index->block_count, address);
	struct address_block *block = index->blocks[number];
	size_t at = find(block->addresses, block->count, address);

	move_items(block, at, block, at + 1, --block->count - at);
	index->firsts[number] = block->addresses[0];
	if (block->count)
		join_with_next_if_small(index, number);
	else
		drop_block(index, number);
	if (number)
		join_with_next_if_small(index, number - 1);
	if (!index->block_count) {
		free(index->blocks);
		free(index->firsts);
		*index = (struct address_index){ 0 };
	}
}

void address_index_visit(const struct address_index *index,
			 void (*visit)(void *context, void *item), void *context)
{
	for (size_t number = 0; number < index->block_count; number++)
		for (size_t at = 0; at < index->blocks[number]->count; at++)
			visit(context, index->blocks[number]->items[at]);
}
