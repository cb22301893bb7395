/* lib/timeline/shifts.h: keeps begins, ends and flow points comparable when the wall clock
 * is set.
 *
 * A process on the host's monotonic clock gets a new shift then. A slice that is open stays on the
 * clock it began on, so its end and its cuts must be moved back by the step. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/catalog.h"
#include "lib/model/event.h"

/* In one segment. After more changes, open slices are too long or too short by the step. */
#define SHIFTS_MAX_PER_PROCESS 16

/* Set `catalog` and zero the rest. */
struct shifts {
	const struct catalog *catalog;
	struct buffer changes;
	/* Each gives 1 + an index in `changes`. */
	struct map last_of_process, carried_of_process, of_carried_endpoint;
	int64_t newest_shift_ns;
	bool has_step; /* set by shifts_settle(); without it no time is moved */
};

/* Takes a PROPERTY_MONOTONIC_SHIFT_NS that follows the event whose `order` is given. True if the
 * process had another shift. */
bool shifts_add(struct shifts *shifts, const struct event *property, uint32_t order);
/* Takes that property, or a PROPERTY_ENDPOINT_SHIFT_NS, from a checkpoint. */
void shifts_add_carried(struct shifts *shifts, const struct event *property);
void shifts_settle(struct shifts *shifts);
void shifts_free(struct shifts *shifts);

/* An endpoint's time on the newest clock, by which it is sorted. */
int64_t shifts_newest_ns(const struct shifts *shifts, const struct event *endpoint, uint32_t order);
/* Both convert a time to the clock that `begin` is on: the time of its end, or its process's
 * current time. */
int64_t shifts_end_ns(const struct shifts *shifts, const struct event *begin, uint32_t begin_order,
		      const struct event *end, uint32_t end_order);
int64_t shifts_now_ns(const struct shifts *shifts, const struct event *begin, uint32_t order,
		      int64_t now_ns);

/* For the next segment: the shift of an endpoint, and the latest of a thread's process. 0 for none.
 */
int64_t shifts_of_endpoint_ns(const struct shifts *shifts, const struct event *endpoint,
			      uint32_t order);
int64_t shifts_of_process_ns(const struct shifts *shifts, uint32_t thread);
