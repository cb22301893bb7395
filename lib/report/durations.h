/* lib/report/durations.h: percentiles of many series of durations, in memory that does not grow
 * with their number.
 *
 * Durations within 1% of each other share a bucket, and a percentile is the longest of its bucket:
 * always one that did occur, and exact unless another lies that near. */
#pragma once

#include "lib/base/map.h"

/* A zeroed one is empty. */
struct durations {
	struct map bucket_of_key;
	struct duration_bucket {
		uint64_t key, count; /* the key is the series and then the size class */
		int64_t longest_ns;
	} * buckets;
	size_t count, capacity;
};

void durations_add(struct durations *durations, uint32_t series, int64_t ns);
/* Call after the last add. */
void durations_settle(struct durations *durations);
/* The shortest that `percent` of the series' `count` durations do not exceed. */
int64_t durations_percentile(const struct durations *durations, uint32_t series, uint64_t count,
			     unsigned percent);
void durations_free(struct durations *durations);
