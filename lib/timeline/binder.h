/* lib/timeline/binder.h: moves each flow point into the slice it belongs to.
 *
 * It takes one thread's events in order, and queues them while a flow point may still come for
 * them. A point with no slice is passed on as an event of its own. So is one whose slice began more
 * than BINDER_WINDOW_BYTES of events earlier. */
#pragma once

#include "lib/timeline/ordered_event.h"

#define BINDER_WINDOW_BYTES (512 * KiB)

/* Set `next` and zero the rest. */
struct binder {
	struct ordered_consumer *next;
	struct buffer queue;
	uint64_t queue_start; /* how many bytes have left the queue */
	struct candidate *open;
	size_t open_count, open_capacity;
	struct buffer waiting; /* the positions of points for the next slice */
	struct buffer joined;
};

void binder_put(struct binder *binder, const struct event *event, uint32_t order);
void binder_end_thread(struct binder *binder);
void binder_free(struct binder *binder);
