/* lib/write/chrome/profile.h: a thread's samples as the Profile and ProfileChunk events of V8. */
#pragma once

#include "lib/write/call_nodes.h"
#include "lib/write/chrome/events.h"

/* Set `events` and zero the rest. */
struct chrome_profile {
	struct chrome_events *events;
	uint32_t thread; /* 0 between profiles */
	int64_t latest_ns, end_ns;
	struct call_nodes nodes;
	struct buffer node_list, samples, deltas;
	/* Of the chunk. `sample_spans` is empty until a sample's sender has said whose it is. */
	size_t sample_count;
	struct buffer spans, sample_spans;
	struct map place_of_span; /* in `spans`, from 1 */
};

/* Appends a node of a call tree to a list of them. A `parent` of 0 means none. */
void chrome_append_node(struct buffer *list, uint32_t id, uint32_t parent, struct str name,
			struct str file, struct frame frame);
void chrome_profile_add(struct chrome_profile *profile, const struct event *sample);
/* Frees its memory, and leaves `profile` ready for another thread. */
void chrome_profile_end(struct chrome_profile *profile);
