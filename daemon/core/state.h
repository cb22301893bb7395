/* daemon/core/state.h: takes over a state directory, and finds where the last process left off. */
#pragma once

#include "daemon/intake/source_offsets.h"
#include "daemon/intake/spooler.h"

struct state {
	struct state_dir dir;

	struct spool_position last; /* of the newest segment; zeroed if there is none */
	uint64_t first_segment;     /* the oldest in the spool, or `open_segment` */
	uint64_t open_segment;      /* where to go on writing; it has no events yet */
	uint64_t open_segment_bytes;
	struct source_offsets source_offsets; /* for the caller to take over */
};

/* Makes the directory and locks it. Segment numbers continue after `last_used`, the highest segment
 * number in any output. Returns 0 or a negative errno. The lock lasts until the process ends. */
int state_open(struct state *state, const char *dir, uint64_t last_used, struct error *error);
