/* daemon/query/span_times.h: when the spans of a trace were open, and where, so that the pauses
 * of that time, and the samples that go by time, can go with it. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

/* Past this many separate stretches of time, neighbors are joined with the gaps between them. */
#define SPAN_TIMES_MAX 65536

/* Set `catalog` and zero the rest. */
struct span_times {
	const struct catalog *catalog;
	struct span_time {
		uint64_t owner; /* a thread, or a process */
		int64_t start_ns, end_ns;
	} * items;
	size_t count, capacity;
};

void span_times_add(struct span_times *times, const struct event *span);
/* For a caller that has owners of its own, and needs no catalog. */
void span_times_add_time(struct span_times *times, struct span_time time);
/* Call after the last add. */
void span_times_sort(struct span_times *times);
/* Whether a time of that owner overlaps `wanted`. */
bool span_times_meet(const struct span_times *times, struct span_time wanted);
/* Whether a span was open on the sample's thread. One that names no thread, as in OTLP, or that is
 * async, stands for its whole process. */
bool span_times_cover(const struct span_times *times, const struct event *sample);
/* Whether a span was open on the pause's thread, or in its process if the span names no thread, at
 * any moment of it. */
bool span_times_overlap(const struct span_times *times, const struct event *pause);
void span_times_free(struct span_times *times);
