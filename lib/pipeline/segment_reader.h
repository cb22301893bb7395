/* lib/pipeline/segment_reader.h: reads a closed segment and its checkpoint into a timeline. */
#pragma once

#include "lib/scan/spool_scan.h"
#include "lib/timeline/timeline.h"

struct segment_reader {
	/* Set these and zero the rest. */
	struct spool_source spool;
	uint64_t number;
	/* Its catalog is empty. `carried_bytes` and `now_ns` are set by reading. */
	struct timeline_options options;
	bool splits_by_arrival;
	/* May be NULL. Returns those of the batch's events that are to be sorted. */
	struct str (*select)(struct segment_reader *reader, const struct scan_batch *batch);

	/* The caller frees these two. */
	struct timeline *timeline; /* closed, or NULL if the segment has no events */
	struct buffer carried_metadata;

	struct scan scan; /* private */
};

/* Returns 0 or a negative errno. A segment that is missing has no events. */
int segment_read(struct segment_reader *reader);
