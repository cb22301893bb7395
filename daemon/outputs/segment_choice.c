#include "daemon/outputs/segment_choice.h"

uint64_t earliest_ready_segment(const struct output_set *set, uint64_t open_segment,
				bool includes_failed)
{
	uint64_t segment = open_segment;

	EACH_OUTPUT(output, set)
		if (output_is_ready(output) && (includes_failed || !output->failure))
			segment = MIN(segment, output->cursor);
	return segment;
}

/* The segment that just closed, if a live output needs it before it can follow the open one. */
static uint64_t segment_before_live(const struct output_set *set, uint64_t open_segment)
{
	EACH_OUTPUT(output, set)
		if (output->is_live && output_is_ready(output) && !output->failure &&
		    output->cursor + 1 == open_segment)
			return output->cursor;
	return 0;
}

/* The earliest comes first, so that outputs
 * catch up and share passes again. But two retries never run in a row while a working output waits:
 * outputs that keep failing could otherwise take every pass. */
uint64_t choose_segment(const struct output_set *set, uint64_t open_segment, uint64_t end,
			bool *was_retry)
{
	uint64_t segment = earliest_ready_segment(set, open_segment, true),
		 of_working = earliest_ready_segment(set, open_segment, false);

	if (*was_retry && of_working < end)
		segment = of_working;
	if (segment >= end)
		return 0;

	/* A live output does not wait while another catches up. One that is just a segment behind
	 * goes first, or else the two might never share a pass again. */
	uint64_t urgent = segment_before_live(set, open_segment);

	if (urgent > segment + 1 && urgent < end)
		segment = urgent;
	*was_retry = segment < of_working;
	return segment;
}
