/* daemon/outputs/results.h: enters what a delivery did in its output, the totals and the log. */
#pragma once

#include "daemon/outputs/output_set.h"

/* A zeroed one has counted nothing. */
struct results {
	uint64_t first_uncounted; /* segment */
	bool may_have_lost;       /* events, which are not counted as that yet */
};

/* On the loop. Returns whether the output has given the segment up as too large. */
bool results_note(struct results *results, struct output_set *set, struct delivery *delivery);
