#include "lib/base/heap.h"

#include "lib/base/alloc.h"

void heap_push(struct heap *heap, int64_t key, uint32_t value)
{
	size_t i = heap->count++;

	ARRAY_RESERVE(heap->items, heap->capacity, heap->count);
	for (; i && key < heap->items[(i - 1) / 2].key; i = (i - 1) / 2)
		heap->items[i] = heap->items[(i - 1) / 2];
	heap->items[i] = (struct heap_item){ key, value };
}

uint32_t heap_pop(struct heap *heap)
{
	struct heap_item *items = heap->items;
	struct heap_item last = items[--heap->count];
	uint32_t value = items[0].value;
	size_t i = 0;

	/* `last` is still in the array, so an only child can be compared with it. */
	for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
		child += items[child + 1].key < items[child].key;
		if (last.key <= items[child].key)
			break;
		items[i] = items[child];
	}
	items[i] = last;
	return value;
}

void heap_free(struct heap *heap)
{
	free(heap->items);
	*heap = (struct heap){ 0 };
}
