/* lib/fleet/outbox.h: writes a segment's events as batches, to wait on disk for the broker.
 *
 * Its file is spool blocks, each of which has a batch as its metadata. */
#pragma once

#include "lib/base/out_stream.h"
#include "lib/fleet/batch.h"
#include "lib/model/event_sink.h"

struct outbox {
	struct event_sink sink;
	struct batch_packer packer; /* has the count of events that were too large */
	int fd;
	char *pages;
	struct out_stream out;
	struct buffer events, moved;
	struct event last_slice;
	size_t last_point_bytes; /* 0 unless `events` ends with a flow point that is linked */
	size_t tie_start; /* in `events`, of the slices that have the times of `last_slice` */
};

/* It writes to `fd`, an empty file. Of `first`, set `host`, `run` and `segment`. It holds nothing
 * before its sink's `begin` or after its `end`. */
void outbox_init(struct outbox *outbox, int fd, struct batch_header first);
