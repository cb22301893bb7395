/* lib/fleet/validity.h: checks that events from another host are ones that a reader could have
 * made. All later stages rely on that. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

bool catalog_is_valid(const struct catalog *catalog);

/* Whether `bytes` starts with an event whose parts add up to its size. */
ALWAYS_INLINE bool event_is_whole(struct str bytes)
{
	const struct event *event = (const struct event *)bytes.data;

	if (bytes.len < sizeof(*event) || event->size > bytes.len)
		return false;

	size_t size = sizeof(*event) + event->args_bytes + event_extras_bytes(event->flags);

	if (likely(!(event->flags & EVENT_HAS_FIELDS)))
		return event->size == size;
	return event->size > size + sizeof(uint16_t) &&
	       event->size == size + sizeof(uint16_t) + event_fields(event).len;
}

/* The event must be whole, and ARG_MAX_HEAD_BYTES after it must be readable. */
bool event_is_valid(const struct event *event, const struct catalog *catalog);
