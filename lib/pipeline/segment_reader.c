#include "lib/pipeline/segment_reader.h"

#include <errno.h>

#include "lib/spool/store.h"

static int add_events(struct scan *scan, const struct scan_batch *batch)
{
	struct segment_reader *reader = CONTAINER_OF(scan, struct segment_reader, scan);

	if (!reader->timeline) {
		reader->options.now_ns = batch->block_first_ns;
		reader->timeline = timeline_new(&reader->options);
	}
	timeline_set_arrival(reader->timeline, batch->block_last_ns);
	timeline_add(reader->timeline,
		     reader->select ? reader->select(reader, batch) : batch->events);
	return 0;
}

static int add_carried(struct scan *scan, const struct scan_batch *batch)
{
	struct segment_reader *reader = CONTAINER_OF(scan, struct segment_reader, scan);

	buffer_append_str(&reader->carried_metadata, batch->metadata);
	EACH_EVENT(event, batch->events)
		timeline_add_carried(reader->timeline, event);
	return 0;
}

int segment_read(struct segment_reader *reader)
{
	uint64_t checkpoint = store_checkpoint_for(reader->spool.dir, reader->number);

	reader->options.carried_bytes =
		(size_t)store_status(reader->spool.dir, checkpoint, STORE_CHECKPOINT).st_size;
	reader->scan = (struct scan){ .catalog = reader->options.catalog, .put = add_events };

	int err = scan_segments(
		&reader->scan, &reader->spool,
		(struct spool_range){ .first_segment = reader->number,
				      .last_segment = reader->number,
				      .adopts_catalog = true,
				      .splits_by_arrival = reader->splits_by_arrival });

	/* Someone has removed it; waiting for it would stop all that follow. */
	err = err == -ENOENT ? 0 : err;
	if (err || !reader->timeline)
		return err;
	reader->scan = (struct scan){ .catalog = reader->options.catalog, .put = add_carried };
	err = checkpoint ? scan_checkpoint(&reader->scan, &reader->spool, checkpoint) : 0;
	return err ? err : timeline_close(reader->timeline);
}
