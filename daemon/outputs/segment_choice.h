/* daemon/outputs/segment_choice.h: chooses the segment for the next pass. */
#pragma once

#include "daemon/outputs/output_set.h"

static inline bool output_is_ready(const struct output *output)
{
	return !output->is_busy && output->is_checked;
}

/* The earliest segment that an output is ready for, or else the open one. */
uint64_t earliest_ready_segment(const struct output_set *set, uint64_t open_segment,
				bool includes_failed);
/* A segment before `end`, or 0 if there is none. `was_retry` says whether the last one chosen was
 * only for outputs that had failed. */
uint64_t choose_segment(const struct output_set *set, uint64_t open_segment, uint64_t end,
			bool *was_retry);
