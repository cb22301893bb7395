/* lib/model/batch.h: events on their way out of the readers, with the catalog they refer to. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

#define BATCH_FULL_BYTES (256 * KiB)
#define BATCH_PREFETCH_BYTES (4 * KiB)

struct batch {
	struct catalog *catalog;
	struct buffer events;
	/* May be NULL. Takes the events away in the middle of a chunk, and must keep the catalog.
	 */
	void (*drain)(struct batch *batch);
	/* For decoded text; shared by the readers, so that an idle one owns no buffer. */
	struct buffer scratch;
	size_t prefetched; /* of `events` */
};

/* The disk has had the memory of the events last, and a store that waits for it holds up later
 * loads. */
ALWAYS_INLINE void batch_prefetch(struct batch *batch)
{
	size_t len = batch->events.len,
	       end = MIN(len + BATCH_PREFETCH_BYTES, batch->events.capacity);
	size_t at = batch->prefetched - len <= 2 * BATCH_PREFETCH_BYTES ? batch->prefetched : len;

	for (; at < end; at += 64)
		prefetch_for_writing(batch->events.data + at);
	batch->prefetched = at;
}

/* Call between events. */
ALWAYS_INLINE void batch_drain_if_full(struct batch *batch)
{
	if (unlikely(batch->events.len >= BATCH_FULL_BYTES) && batch->drain)
		batch->drain(batch);
}

static inline void batch_free(struct batch *batch)
{
	buffer_free(&batch->events);
	buffer_free(&batch->scratch);
}
