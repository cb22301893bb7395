/* lib/timeline/intervals.h: estimates the sampling interval for samples that state no length.
 *
 * A sampler of CPU time leaves gaps where a thread slept, so the interval is the shortest gap that
 * is common. A thread that mostly sleeps cannot tell it, and takes that of its source. */
#pragma once

#include "lib/model/track_table.h"
#include "lib/timeline/sorter.h"

/* A gap of this many intervals or more is time when the thread was idle. */
#define SAMPLE_MAX_INTERVALS 4

struct intervals {
	struct sorter samples; /* only their headers */
};

void intervals_init(struct intervals *intervals, const char *scratch_dir);
/* `previous` is the sample that came before, or NULL. */
void intervals_add(struct intervals *intervals, const struct event *sample,
		   const struct event *previous);
/* Sets each thread's `interval_ns`, and frees the rest. Returns 0 or a negative errno. */
int intervals_settle(struct intervals *intervals, struct track_table *track_table);
void intervals_free(struct intervals *intervals);
