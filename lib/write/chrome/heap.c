/* A large profile takes several events with one time. Callers have even ids, and each sample is a
 * leaf with an odd one. */
#include "lib/write/chrome/heap.h"

#include <inttypes.h>

#include "lib/model/heap_profile.h"
#include "lib/write/chrome/profile.h"

#define EVENT_BYTES (256 * KiB)

static void append_node(struct chrome_heap *heap, uint32_t id, uint32_t caller, uint32_t number)
{
	const struct catalog *catalog = heap->events->track_table->catalog;
	struct frame frame = catalog_frame(catalog, number);

	chrome_append_node(&heap->node_list, id, 2 * caller, catalog_text(catalog, frame.name),
			   catalog_text(catalog, frame.file), frame);
}

static void define_caller(struct call_nodes *nodes, uint32_t node, uint32_t caller, uint32_t frame)
{
	append_node(CONTAINER_OF(nodes, struct chrome_heap, callers), 2 * node, caller, frame);
}

void chrome_heap_add(struct chrome_heap *heap, const struct event *sample)
{
	struct str stack = event_stack(sample), callers = { stack.data, 0 };
	uint32_t leaf = 0;

	if (sample->ts_ns != heap->ts_ns || heap->node_list.len >= EVENT_BYTES)
		chrome_heap_flush(heap);
	heap->thread = sample->thread;
	heap->ts_ns = sample->ts_ns;
	heap->callers.define = define_caller;
	for (const char *at = stack.data; at < str_end(stack);) {
		callers = str_between(stack.data, at);
		leaf = (uint32_t)take_varint(&at);
	}

	uint32_t caller = callers.len ? call_nodes_leaf(&heap->callers, callers) : 0;

	append_node(heap, 2 * heap->leaf_count++ + 1, caller, leaf);
	heap->node_list.len--; /* its closing brace */
	buffer_format(&heap->node_list, ",\"selfSize\":%" PRIu64 "}", heap_sample_bytes(sample));
}

void chrome_heap_flush(struct chrome_heap *heap)
{
	if (!heap->node_list.len)
		return;

	struct buffer *out =
		chrome_begin_event(heap->events, heap->thread, STR("HeapProfile"), heap->ts_ns);

	buffer_format(out,
		      ",\"ph\":\"i\",\"args\":{\"type\":\"%s\",\"profile\":{\"nodes\":[%.*s]}}",
		      heap_kind_name(heap_thread_of(heap->events->track_table, heap->thread).kind),
		      STR_ARG(buffer_str(&heap->node_list)));
	heap->leaf_count = 0;
	call_nodes_free(&heap->callers);
	buffer_free(&heap->node_list);
}
