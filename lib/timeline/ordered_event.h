/* lib/timeline/ordered_event.h: an event with its order, a number that a stage keeps beside it.
 *
 * In the timeline the order says when the event arrived. In the layout it is the event's lane. */
#pragma once

#include "lib/model/event.h"

struct __attribute__((packed, may_alias)) ordered_event {
	uint32_t order;
	struct event event;
};

/* Like `struct event_consumer`, for events that have an order. */
struct ordered_consumer {
	void (*put)(struct ordered_consumer *consumer, const struct event *event, uint32_t order);
};

ALWAYS_INLINE size_t ordered_event_bytes(const struct event *event)
{
	return offsetof(struct ordered_event, event) + event->size;
}

/* `to` has room for ordered_event_bytes(). */
ALWAYS_INLINE struct event *ordered_event_put(void *to, const struct event *event, uint32_t order)
{
	struct ordered_event *ordered = to;

	ordered->order = order;
	return event_copy(&ordered->event, event);
}
