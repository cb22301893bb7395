/* lib/scan/spool_scan.h: runs a scan over the spool's segments and checkpoints.
 *
 * Unless it is told to set damaged files aside it changes nothing, so it may run beside the daemon,
 * and in another process. A damaged file is read up to the damage. */
#pragma once

#include "lib/scan/scan.h"
#include "lib/spool/clock_steps.h"

/* Where the spool's files are: set `dir`, or `open` and `context`. */
struct spool_source {
	const char *dir;
	bool sets_damaged_aside; /* only with `dir` */
	/* `kind` is STORE_SEGMENT or STORE_CHECKPOINT. Returns a descriptor or a negative errno. */
	int (*open)(void *context, uint64_t number, const char *kind);
	void *context;

	uint64_t first_damaged; /* the number of the first damaged file that was read, or 0 */
};

struct spool_range {
	uint64_t first_segment, last_segment;
	/* For one segment and an empty catalog. The scan's catalog becomes the segment's own, so
	 * that no event needs translating. */
	bool adopts_catalog;
	/* A batch is then what arrived within one millisecond, and otherwise a block. */
	bool splits_by_arrival;
	const struct clock_steps *steps; /* may be NULL; puts arrival times on the present clock */
	const int64_t
		*until_ns; /* may be NULL; it ends at the first batch that arrived then or later */
};

/* All return 0 or a negative errno: -ENOENT if a file is missing, and -EPROTONOSUPPORT if a later
 * version wrote it. */
int scan_segments(struct scan *scan, struct spool_source *spool, struct spool_range range);
int scan_checkpoint(struct scan *scan, struct spool_source *spool, uint64_t number);
/* Sets `start_ns` to the stored arrival time of a segment's first event, or to 0 if it has none. */
int spool_segment_start(struct spool_source *spool, uint64_t segment, int64_t *start_ns);
