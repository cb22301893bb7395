/* lib/read/v8/heapprofile.h: a profile of V8's sampling heap profiler, in a file or an event. */
#pragma once

#include "lib/model/heap_profile.h"
#include "lib/read/v8/profile_nodes.h"

/* Set the first group, and zero the rest. */
struct heap_profile {
	struct origin *origin;
	struct identity pid;
	struct heap_thread heap;
	int64_t ts_ns; /* on the sender's clock */

	uint64_t sample_count, stack_bytes;
	struct call_tree nodes;
	struct node_sizes sizes;
	struct document *document;
	uint32_t thread;
	bool is_too_large;
};

/* Reads the object at the scanner, which is a profile or holds one. In a `document` each sample is
 * a received event. Without one, the first sample is. Returns NULL, or what is wrong beyond the
 * scanner's error. */
const char *heap_profile_read(struct heap_profile *profile, struct json_scanner *scanner,
			      struct document *document);
