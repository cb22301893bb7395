/* lib/report/diff.h: finds the statistically significant changes between two recordings.
 *
 * Spans are compared by mean duration and functions by their share of the samples, so a longer run
 * alone is not a change. Spans are also compared by their p99 and their error rate. Memory is
 * compared in bytes. */
#pragma once

#include "lib/report/change.h"

/* Whether both have slices, or samples of one kind. */
bool recordings_are_comparable(const struct stats *before, const struct stats *after);
/* Returns the changes, bytes first and then the largest first. The caller frees them. `by_total`
 * compares spans by the total time of their calls, for recordings of the same work. */
struct change *diff_recordings(struct recording before, struct recording after, bool by_total,
			       size_t *count);
/* Infinite for a new function, or the first errors. 0 for a span that is new or gone, since its
 * time shows up in its parent, or is compared with the root that it replaces. */
double change_percent(const struct change *change);
