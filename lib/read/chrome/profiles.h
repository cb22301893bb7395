/* lib/read/chrome/profiles.h: the V8 profiles inside a trace: Profile, ProfileChunk,
 * CpuProfile and HeapProfile. */
#pragma once

#include "lib/read/deferred_text.h"
#include "lib/read/v8/profile.h"

/* Past this, the oldest profile is ended, and its later chunks are rejected as having no
 * Profile. */
#define PROFILES_MAX 256

/* Set `origin` and zero the rest. */
struct profiles {
	struct origin *origin;
	struct trace_profile **items;
	size_t count, capacity;
};

enum profile_part {
	PROFILE_START,
	PROFILE_CHUNK,
	PROFILE_WHOLE,
	PROFILE_OF_HEAP
};

struct profile_event {
	enum profile_part part;
	struct identity pid, tid;
	uint64_t id;
	int64_t ts_ns;   /* on the sender's clock */
	struct str args; /* JSON */
	struct position position;
};

/* Counts the event as received, either now or when its Profile arrives. */
void profiles_put(struct profiles *profiles, const struct profile_event *event);
/* Ends all profiles and leaves the set empty. Without `flush`, buffered data is dropped
 * uncounted. */
void profiles_end(struct profiles *profiles, bool flush);
