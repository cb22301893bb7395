/* lib/read/v8/profile.h: a V8 CPU profile, whole as in a .cpuprofile or in chunks as in a trace. */
#pragma once

#include "lib/read/call_tree.h"
#include "lib/read/document.h"

/* Set `nodes.origin`, `pid` and `tid`, and zero the rest. */
struct v8_profile {
	struct call_tree nodes;
	struct lasting_identity {
		int64_t number;
		char *text; /* owned; NULL for a number */
	} pid, tid;
	size_t emitted_bytes; /* by the part that is being read */
	bool counts_samples;  /* each is a received event, and not just a part of one */
	unsigned uncounted;   /* received events to add to the count of the next sample */

	/* Set by files that traced wrote: the node that only fills gaps, and whether lengths are
	 * weights. */
	uint64_t gap_node;
	bool is_weighted, has_emitted_unit;

	bool started, ended;
	int64_t clock_ns; /* the sum of the deltas, which may step back */
	int64_t latest_ns;
	bool has_pending; /* the latest sample, which lasts until the next */
	uint64_t pending_node;
	struct buffer pending_fields; /* its span */
};

/* Reads the object at the scanner: a profile, or the "data" of a trace event that holds one or part
 * of one. Returns NULL, or what is wrong beyond the scanner's error. `document` may be NULL. */
const char *v8_profile_read(struct v8_profile *profile, struct json_scanner *scanner,
			    struct document *document);
/* Emits the last sample, if no end time has come for it. */
void v8_profile_flush(struct v8_profile *profile);
void v8_profile_free(struct v8_profile *profile);
