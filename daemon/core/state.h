/* daemon/core/state.h: takes over a state directory, and finds where the last process left off. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/intake/source_offsets.h"
#include "daemon/intake/spooler.h"

struct state {
	struct state_dir dir;
	struct dir_lock *output_locks[CONFIG_MAX_OUTPUTS]; /* for the caller to take over */
	struct spool_position last; /* of the newest segment; zeroed if there is none */
	uint64_t first_segment;     /* the oldest in the spool, or `open_segment` */
	uint64_t open_segment;      /* where to go on writing; it has no events yet */
	uint64_t open_segment_bytes;
	struct source_offsets source_offsets; /* for the caller to take over */
};

/* Makes the directories and locks them. Logs and returns a negative errno on failure. */
int state_open(struct state *state, const struct config *config);
void state_close(struct state *state);
