/* The half that comes first is emitted as a begin or an end, so that its args need not be kept. The
 * other endpoint is emitted once the other half gives the time. */
#include "lib/read/firefox/messages.h"

#include "lib/base/alloc.h"

static void complete(struct origin *origin, struct event endpoint, int64_t other_ns)
{
	bool is_begin = endpoint.kind == EVENT_BEGIN;

	endpoint.kind = is_begin ? EVENT_END : EVENT_BEGIN;
	endpoint.ts_ns = is_begin ? MAX(endpoint.ts_ns, other_ns) : MIN(endpoint.ts_ns, other_ns);
	origin_emit(origin, endpoint, STR(""), NULL);
	event_buffer_flush_if_full(origin->context->event_buffer);
}

static void remember(struct messages *messages, uint64_t key, struct event endpoint)
{
	size_t slot = messages->first_free ? messages->first_free : ++messages->count;

	ARRAY_RESERVE(messages->slots, messages->capacity, messages->count);
	if (messages->first_free)
		messages->first_free = messages->slots[slot - 1].next_free;
	messages->slots[slot - 1].endpoint = endpoint;
	map_set(&messages->index_of_key, key, slot);
}

void messages_add(struct messages *messages, struct origin *origin, struct event marker,
		  struct str args, uint64_t key, bool is_sent)
{
	/* A marker whose time is out of range is rejected, so it must not be paired. */
	bool is_valid = marker.ts_ns < EVENT_MAX_NS;
	size_t slot = is_valid ? map_get(&messages->index_of_key, key) : 0;
	struct event *waiting = slot ? &messages->slots[slot - 1].endpoint : NULL;

	if (slot && (waiting->kind == EVENT_BEGIN) != is_sent) {
		int64_t sent_ns = is_sent ? marker.ts_ns : waiting->ts_ns,
			received_ns = is_sent ? waiting->ts_ns : marker.ts_ns;

		complete(origin, *waiting, marker.ts_ns);
		marker.kind = EVENT_SLICE;
		marker.dur_ns = received_ns > sent_ns ? received_ns - sent_ns : 0;
		marker.ts_ns -= is_sent ? 0 : marker.dur_ns;
		messages->slots[slot - 1].next_free = messages->first_free;
		messages->first_free = slot;
		map_remove(&messages->index_of_key, key);
	} else if (is_valid && !slot && messages->index_of_key.count < MAX_OPEN_MESSAGES) {
		marker.kind = is_sent ? EVENT_BEGIN : EVENT_END;
		marker.stack_slot = key;
		remember(messages, key, marker);
	}
	origin_accept(origin, marker, args, NULL);
}

void messages_finish(struct messages *messages, struct origin *origin)
{
	for (size_t i = 0; i < messages->index_of_key.capacity; i++) {
		size_t slot = messages->index_of_key.slots[i].value;

		if (slot)
			complete(origin, messages->slots[slot - 1].endpoint,
				 messages->slots[slot - 1].endpoint.ts_ns);
	}
	map_free(&messages->index_of_key);
	free(messages->slots);
}
