/* lib/write/heap_sums.h: heap profiles for a writer that adds samples up, or lays them on an axis.
 *
 * Of a thread's live heap that writer gets only the last profile. It gets heap samples after all
 * else, end to end like any others in bytes. */
#pragma once

#include "lib/write/format.h"

enum heap_showing {
	HEAP_BESIDE_OTHERS, /* the format keeps each thread's samples apart, with their unit */
	HEAP_ALONE, /* it does not, so it gets one kind of heap sample, if there are no others */
};

/* Returns a writer to use in place of `next`. That is `next` itself if there is no heap profile. */
struct writer *heap_sums_wrap(struct writer *next, struct writer_context context,
			      enum heap_showing showing);
/* How many threads' samples a writer gets with HEAP_ALONE. */
uint32_t heap_sums_threads_alone(const struct track_table *track_table);
