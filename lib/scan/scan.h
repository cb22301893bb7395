/* lib/scan/scan.h: the one way to read the past.
 *
 * A scan says which events are wanted, in which catalog, and who takes them. It is then run over
 * any number of sources, in any order:
 *
 *	spool_scan.h	segments, by number or by arrival time, and their checkpoints
 *	file_scan.h	saved traces, the daemon's finished files among them
 *	join.h		a timeline, as the file that follows those
 *
 * A source reads its events in batches and gives each to scan_offer(). An index would let a source
 * skip batches that cannot hold a wanted event; neither the scan nor its callers would change. */
#pragma once

#include "lib/model/translator.h"

/* Events that were stored together. It is valid only during the call that gets it. */
struct scan_batch {
	const struct catalog *catalog; /* that the events refer to */
	struct str events;

	/* Only the spool has the rest. */
	struct str metadata;                   /* of a checkpoint */
	int64_t arrival_ns;                    /* of the first event */
	int64_t block_first_ns, block_last_ns; /* the arrival times in its whole block */
};

/* Embed it in the caller's state. All functions but `wants` return 0, or a negative errno that
 * ends the scan and is its result. */
struct scan {
	struct catalog *catalog;
	/* May be NULL. Sees each batch as it is stored, before any of it enters `catalog`. */
	int (*begin_batch)(struct scan *scan, const struct scan_batch *stored);
	/* NULL for all events. It sees them as they are stored, so a refused one costs no copy. */
	bool (*wants)(struct scan *scan, const struct scan_batch *stored,
		      const struct event *event);
	/* Takes the wanted events of each batch, even if there are none; a large batch may come in
	 * parts. With `wants` the events are copies, which it may change. */
	int (*put)(struct scan *scan, const struct scan_batch *batch);
};

/* What a source keeps while its batches refer to one catalog. Zero all but `scan`. */
struct scan_pass {
	struct scan *scan;
	struct translator translator;
	struct buffer copies;
};

/* Runs the scan on one batch. One that is in the scan's catalog and all wanted is not copied. */
int scan_offer(struct scan_pass *pass, const struct scan_batch *stored);
void scan_pass_free(struct scan_pass *pass);
