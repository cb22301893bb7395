#include "lib/write/sample_repeats.h"

#define MAX_REPEATED_COUNTS 2000000
#define MAX_REPEATED_OTHERS MIN(10000, MAX_REPEATED_COUNTS)

/* Weights are kept exactly, unless that would take far more samples than there are. */
struct sample_repeats sample_repeats_of(const struct roster *roster, const struct event *sample)
{
	const struct roster_thread *thread = &roster->threads[sample->thread];

	if (thread->unit == UNIT_TICKS)
		return (struct sample_repeats){ 1, 0 };

	uint64_t most = MAX(4 * thread->sample_count,
			    thread->unit == UNIT_COUNT ? MAX_REPEATED_COUNTS : MAX_REPEATED_OTHERS);
	uint64_t exact_ns =
		thread->unit == UNIT_COUNT && thread->weight_divisor_ns % NS_PER_WEIGHT == 0
			? NS_PER_WEIGHT
			: thread->weight_divisor_ns;
	uint64_t step_ns = MAX(exact_ns, thread->weight_ns / most + 1);
	uint64_t ahead_ns = (uint64_t)sample->ts_ns % step_ns;

	return (struct sample_repeats){ (int64_t)((ahead_ns + (uint64_t)sample->dur_ns) / step_ns),
					(int64_t)step_ns };
}
