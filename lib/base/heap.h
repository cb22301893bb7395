/* lib/base/heap.h: a priority queue, smallest key first. A zeroed heap is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct heap_item {
	int64_t key;
	uint32_t value;
};

struct heap {
	struct heap_item *items; /* items[0] is the smallest */
	size_t count;
	size_t capacity;
};

void heap_push(struct heap *heap, int64_t key, uint32_t value);
/* Returns the value of the smallest item. The heap must not be empty. */
uint32_t heap_pop(struct heap *heap);
void heap_free(struct heap *heap);
