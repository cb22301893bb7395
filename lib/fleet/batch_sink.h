/* lib/fleet/batch_sink.h: turns a timeline's events into batches. */
#pragma once

#include "lib/fleet/batch.h"
#include "lib/model/event_sink.h"

struct batch_sink {
	struct event_sink sink;
	struct batch_packer packer; /* has the count of events that were too large */
	struct buffer events, moved;
	struct event last_slice;
	size_t last_point_bytes; /* 0 unless `events` ends with a flow point that is linked */
	size_t tie_start; /* in `events`, of the slices that have the times of `last_slice` */
};

/* `first` is as the `next` of a packer. It holds nothing before its sink's `begin` or after its
 * `end`. */
void batch_sink_init(struct batch_sink *sink, struct batch_header first, batch_fn *on_batch,
		     void *context);
