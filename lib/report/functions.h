/* lib/report/functions.h: adds up samples by function, in one table for each thing they measure. */
#pragma once

#include "lib/model/track_table.h"

/* In the order in which they are shown. */
enum sample_type {
	SAMPLES_OF_TIME,
	SAMPLES_OF_COUNT,
	SAMPLES_OF_BYTES,
	SAMPLES_OF_LIVE_HEAP, /* only each thread's last profile counts */
	SAMPLES_OF_ALLOCATIONS,
	SAMPLE_TYPE_COUNT
};

/* How a function's part of the live heap changed from profile to profile. */
struct heap_trend {
	int64_t first;         /* its `charged` in the first */
	uint32_t holds, falls; /* how often it stayed or rose, and fell */
	bool rose_lately;      /* in the later half of them */
	bool rose_last;
};

/* Amounts are nanoseconds, or thousandths of a count or a byte. */
struct function_stats {
	uint32_t frame;
	uint64_t self_samples;
	int64_t self, total;
	/* Of bytes: `self`, except that what the runtime's functions allocate is their caller's.
	 * Else all leaks through `push` would be one row, with that name. */
	int64_t charged;
	uint64_t latest_sample;
	struct heap_trend trend;
};

/* A zeroed one is empty. */
struct function_table {
	struct function_stats *functions; /* by frame; once it is sorted, by self amount */
	size_t count, capacity;
	uint64_t samples, ticks; /* a sample that is a sum has several ticks */
	int64_t amount;
	int64_t grain; /* of counts: their greatest common divisor */
	int64_t least; /* of bytes: the smallest amount above 0 */
};

/* Takes the live profiles of one thread after another. A zeroed one is ready. */
struct live_heap {
	struct function_table profile; /* the current one */
	struct live_function *history; /* by frame */
	size_t capacity;
	struct buffer frames; /* that any profile of the thread has had */
	uint32_t profile_count;
	int64_t ts_ns;
};

enum sample_type sample_type_of(const struct track_table *track_table, uint32_t thread);
void function_table_add(struct function_table *table, enum sample_type type,
			const struct catalog *catalog, const struct event *sample);
void function_table_sort(struct function_table *table);

void live_heap_add(struct live_heap *heap, const struct catalog *catalog,
		   const struct event *sample);
/* Adds the thread's last profile to `table`. */
void live_heap_end_thread(struct live_heap *heap, struct function_table *table);
void live_heap_free(struct live_heap *heap);
