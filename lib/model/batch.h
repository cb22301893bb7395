/* lib/model/batch.h: events on their way out of the readers, with the catalog they refer to. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

#define BATCH_FULL_BYTES (256 * KiB)

struct batch {
	struct catalog *catalog;
	struct buffer events;
	/* May be NULL. Takes the events away in the middle of a chunk, and must keep
	 * the catalog. */
	void (*drain)(struct batch *batch);
	/* For decoded text; shared by the readers, so that an idle one owns no buffer. */
	struct buffer scratch;
};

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
