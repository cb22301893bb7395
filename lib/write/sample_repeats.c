#include "lib/write/sample_repeats.h"

/* Limits on the samples written for a thread: a multiple of its sample count, within these
 * bounds. */
#define MIN_REPEATED_COUNTS MIN(30000, MAX_REPEATED_COUNTS)
#ifndef MAX_REPEATED_COUNTS
#define MAX_REPEATED_COUNTS 2000000
#endif
#define MAX_REPEATED_OTHERS MIN(10000, MAX_REPEATED_COUNTS)
/* The usual distance between V8's heap samples. */
#define HEAP_STEP_NS (INT64_C(32768) * NS_PER_WEIGHT)
#define AMPLE_REPEATS 100
#define FEWEST_REPEATS 4

static uint64_t most_samples(const struct thread_info *thread)
{
	uint64_t counts = MAX(MIN_REPEATED_COUNTS,
			      MIN(AMPLE_REPEATS * thread->sample_count, MAX_REPEATED_COUNTS));

	return MAX(FEWEST_REPEATS * thread->sample_count,
		   thread->unit == UNIT_COUNT ? counts : MAX_REPEATED_OTHERS);
}

/* Weights are kept exactly, unless that would take far more samples than there are. */
struct sample_repeats sample_repeats_of(const struct track_table *track_table,
					const struct event *sample)
{
	const struct thread_info *thread = &track_table->threads[sample->thread];

	if (thread->unit == UNIT_TICKS)
		return (struct sample_repeats){ 1, 0 };

	/* Heap samples get their lengths only as they are written, so the thread has no total. */
	if (!thread->weight_ns && sample->dur_ns)
		return (struct sample_repeats){
			MIN(MAX((sample->dur_ns + HEAP_STEP_NS / 2) / HEAP_STEP_NS, 1),
			    MAX_REPEATED_COUNTS),
			HEAP_STEP_NS
		};

	uint64_t most = most_samples(thread),
		 least_step_ns = (MAX(thread->weight_ns, 1) - 1) / most + 1;
	bool keeps_counts = thread->unit == UNIT_COUNT && least_step_ns <= NS_PER_WEIGHT &&
			    thread->weight_divisor_ns % NS_PER_WEIGHT == 0;
	uint64_t step_ns =
		keeps_counts ? NS_PER_WEIGHT : MAX(thread->weight_divisor_ns, least_step_ns);
	uint64_t count = ((uint64_t)sample->ts_ns % step_ns + (uint64_t)sample->dur_ns) / step_ns;

	/* Keep a stack of very low weight if that changes the shares by at most 1%. */
	if (!count && sample->dur_ns && most >= AMPLE_REPEATS * thread->sample_count)
		count = 1;
	return (struct sample_repeats){ (int64_t)count, (int64_t)step_ns };
}
