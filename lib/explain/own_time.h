/* lib/explain/own_time.h: the causes of a span's own time, in which no child is on the critical
 * path.
 *
 * The exact reports of a thread come first: waits, holds and GC pauses. Samples name the functions
 * and the other requests, and decide the rest. All times are on the request's clock. */
#pragma once

#include "lib/explain/explanation.h"

/* `running` is a child that was under way and is not blamed, or SPAN_NO_NODE. */
void explain_own_time(struct explanation *explanation, uint32_t span, int64_t from_ns,
		      int64_t to_ns, uint32_t running);
/* Adds to `causes` the work behind which `entry` may have queued, from `floor_ns` at the earliest.
 * Returns when that began, or else the span's start. */
int64_t explain_queueing(struct explanation *explanation, uint32_t entry, int64_t floor_ns,
			 struct causes *causes);
/* Whether the span's thread tells what it does at all. */
bool own_time_is_observed(const struct explanation *explanation, uint32_t span);
/* How long the request is known to have run in that time. */
int64_t own_time_running_ns(struct explanation *explanation, uint32_t span, int64_t from_ns,
			    int64_t to_ns);
