/* lib/read/perf/samples.h: gives each of perf's samples its thread, its weight and its place in
 * time. */
#pragma once

#include "lib/read/perf/frames.h"
#include "lib/read/perf/header.h"

/* Set `origin` and zero the rest. */
struct perf_samples {
	struct origin *origin;
	/* How much of the time axis one count takes; 0 until it is known. */
	double ns_per_count;
	enum sample_unit unit; /* the first sample decides it */
	uint32_t generation, type_text;
	struct perf_thread {
		uint64_t comm_hash; /* 0 before its first sample */
		int64_t end_ns;
	} * threads;
	size_t thread_capacity;
};

/* Call for the first samples, in their order, before any is emitted. `previous` may be NULL. */
void perf_samples_measure(struct perf_samples *samples, const struct perf_header *previous,
			  const struct perf_header *header);
void perf_samples_emit(struct perf_samples *samples, const struct perf_header *header,
		       struct perf_stack *stack, struct position position);
void perf_samples_free(struct perf_samples *samples);
