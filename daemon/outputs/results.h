/* daemon/outputs/results.h: records a delivery's result in its output, the totals and the log. */
#pragma once

#include "daemon/outputs/output_set.h"

/* A zeroed one has counted nothing. */
struct results {
	uint64_t first_uncounted; /* the first segment that is not in the totals */
	bool may_have_lost;       /* some events may be lost, and are not yet counted as lost */
};

/* On the loop. Returns whether the output has given the segment up as too large. */
bool results_note(struct results *results, struct output_set *set, struct delivery *delivery);
