/* lib/timeline/pairing.h: makes slices of begins and ends.
 *
 * It takes the endpoints of one stack at a time, in time order: a stack is one
 * connection's use of a thread, or one async id. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/counts.h"
#include "lib/timeline/ordered_event.h"
#include "lib/timeline/shifts.h"

/* Past either, the older half of a stack's open begins is closed as unfinished. */
#define PAIRING_MAX_OPEN 16384
#define PAIRING_MAX_BYTES (4 * MiB) /* not counting the largest begin */

/* Set the first group and zero the rest. */
struct pairing {
	const struct catalog *catalog;
	const struct shifts *shifts; /* NULL unless the wall clock was set */
	struct source_counts *source_counts;
	struct ordered_consumer *slices;
	struct ordered_consumer *left_open; /* gets begins, innermost first */

	struct open_begin *open;
	size_t count, capacity, doubtful_count, largest_bytes;
	struct buffer held; /* the ordered events that `open` refers to */
	struct buffer slice, fields;
	size_t unmatched_end; /* 1 + its offset in `held`, if the last end found no begin */
};

void pairing_put(struct pairing *pairing, const struct event *endpoint, uint32_t order);
void pairing_end_stack(struct pairing *pairing);
void pairing_free(struct pairing *pairing);

/* Makes `out` hold a slice from `begin` to `end_ns`, for a begin that has no end. */
struct event *slice_of_begin(struct buffer *out, const struct event *begin, int64_t end_ns,
			     unsigned flags);
