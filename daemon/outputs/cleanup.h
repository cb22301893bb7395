/* daemon/outputs/cleanup.h: saves the outputs' cursors, and removes the segments that none needs.
 *
 * Finished segments stay for a while, for snapshots, triggers and tree rules. It blocks on the
 * spool's disk. */
#pragma once

#include "daemon/outputs/output.h"

struct cleanup {
	struct task task;
	struct spool_view spool;
	/* One for each output. The cleanup may advance the cursor of a failing output. */
	uint64_t cursors[CONFIG_MAX_OUTPUTS];
	bool is_failing[CONFIG_MAX_OUTPUTS];
	bool saves_cursors;
	uint64_t first_needed; /* the lowest cursor: the last cleanup's, then this one's */

	uint64_t freed_bytes;    /* size of the segments between those two values */
	int64_t oldest_ns;       /* the spool has all that has arrived since; 0 if unknown */
	uint64_t again_after_ms; /* when more segments will have expired; 0 for never */
};

void cleanup_run(struct cleanup *cleanup);
