/* lib/write/chrome/heap.h: a thread's heap samples as HeapProfile events. */
#pragma once

#include "lib/write/call_nodes.h"
#include "lib/write/chrome/events.h"

/* Set `events` and zero the rest. */
struct chrome_heap {
	struct chrome_events *events;
	uint32_t thread, leaf_count;
	int64_t ts_ns;
	struct call_nodes callers;
	struct buffer node_list;
};

void chrome_heap_add(struct chrome_heap *heap, const struct event *sample);
/* Writes what it holds, and frees its memory. */
void chrome_heap_flush(struct chrome_heap *heap);
