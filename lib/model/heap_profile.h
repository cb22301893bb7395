/* lib/model/heap_profile.h: how heap profiles are kept as samples.
 *
 * The samples of one profile all have the time at which it was taken, no length, and a weight in
 * bytes. They lie on a made-up thread in UNIT_BYTES, whose tid says which kind they are and which
 * thread allocated. A tid is all that is left of a thread's id once files are joined. */
#pragma once

#include "lib/model/track_table.h"

/* These numbers are stored in Perfetto files. */
enum heap_kind {
	HEAP_NONE,
	HEAP_LIVE,      /* what is in use: each profile replaces the one before */
	HEAP_ALLOCATED, /* what was allocated since the profile before, garbage included */
};

#define HEAP_MAX_TID ((UINT32_C(1) << 29) - 1)

struct heap_thread {
	enum heap_kind kind;
	uint32_t tid; /* of the thread that allocated, up to HEAP_MAX_TID; 0 if unknown */
};

/* The id of the thread that holds these profiles. */
struct identity heap_thread_identity(struct heap_thread heap);
/* In both, `kind` is HEAP_NONE for any other thread or sample. */
struct heap_thread heap_thread_of(const struct track_table *track_table, uint32_t thread);
struct heap_thread heap_thread_of_sample(const struct catalog *catalog, const struct event *sample);
/* "live" or "allocated", as in a HeapProfile event. */
const char *heap_kind_name(enum heap_kind kind);

ALWAYS_INLINE bool event_is_heap_sample(const struct catalog *catalog, const struct event *event)
{
	return event->kind == EVENT_SAMPLE && unlikely(!event->dur_ns) &&
	       heap_thread_of_sample(catalog, event).kind;
}

ALWAYS_INLINE uint64_t heap_sample_bytes(const struct event *sample)
{
	return (uint64_t)sample_amount(sample) / NS_PER_WEIGHT;
}
