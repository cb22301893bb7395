/* lib/read/v8/address_index.h: finds the item at or before an address.
 *
 * It is a sorted array in blocks, since a search of glibc's tree misses the CPU's cache at each
 * level. Zero one to begin. It holds no memory once it is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct address_index {
	struct address_block **blocks;
	uint64_t *firsts; /* the lowest address in each block */
	size_t block_count, block_capacity, first_capacity;
};

/* The item with the highest address up to `address`, or NULL. */
void *address_index_floor(const struct address_index *index, uint64_t address);
/* The address must not be in the index yet. */
void address_index_add(struct address_index *index, uint64_t address, void *item);
/* The address must be in the index. */
void address_index_remove(struct address_index *index, uint64_t address);
/* In order of address. */
void address_index_visit(const struct address_index *index,
			 void (*visit)(void *context, void *item), void *context);
