/* lib/model/event_buffer.h: the events that readers have made, and the catalog they refer to. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

#define EVENT_BUFFER_FULL_BYTES (256 * KiB)

struct event_buffer {
	struct catalog *catalog;
	struct buffer events;
	/* May be NULL. Empties `events` in the middle of a chunk of input, and must not reset the
	 * catalog. */
	void (*drain)(struct event_buffer *event_buffer);
	/* For decoded text; shared by the readers, so that an idle one owns no buffer. */
	struct buffer scratch;
};

/* Call between events. */
ALWAYS_INLINE void event_buffer_flush_if_full(struct event_buffer *event_buffer)
{
	if (unlikely(event_buffer->events.len >= EVENT_BUFFER_FULL_BYTES) && event_buffer->drain)
		event_buffer->drain(event_buffer);
}

static inline void event_buffer_free(struct event_buffer *event_buffer)
{
	buffer_free(&event_buffer->events);
	buffer_free(&event_buffer->scratch);
}
