/* lib/explain/activity_reader.h: turns samples, heap profiles, GC pauses and holds of the event
 * loop into items of activity, as a timeline drains them. */
#pragma once

#include "lib/explain/activity.h"
#include "lib/explain/frame_ranks.h"

/* Set `activity` and `ranks.catalog`, and zero the rest. */
struct activity_reader {
	struct activity *activity;
	struct frame_ranks ranks;

	/* The heap profile that is being added up. */
	struct activity_item profile;
	uint32_t heap_thread, allocating_thread;
	struct map bytes_of_allocator;
};

/* False for any other event. A thread's events of one kind must come together, in time order. */
bool activity_reader_take(struct activity_reader *reader, const struct event *event);
/* Frees it, and closes the activity. */
void activity_reader_finish(struct activity_reader *reader);
