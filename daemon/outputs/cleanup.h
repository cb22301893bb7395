/* daemon/outputs/cleanup.h: saves the outputs' cursors, and removes the segments that none needs.
 *
 * Finished segments stay for a while, for snapshots, triggers and tree rules. It blocks on the
 * spool's disk. */
#pragma once

#include "daemon/outputs/output.h"

struct cleanup {
	struct task task;
	struct spool_view spool;
	/* One for each output. That of a failing one may be moved on. */
	uint64_t cursors[CONFIG_MAX_OUTPUTS];
	bool is_failing[CONFIG_MAX_OUTPUTS];
	bool saves_cursors;
	uint64_t first_needed; /* as of the cleanup before; it is brought up to date */

	uint64_t freed_bytes; /* of the segments that all outputs have passed since */
	uint64_t again_after_ms; /* when time alone gives more to remove; 0 for never */
};

void cleanup_run(struct cleanup *cleanup);
/* Returns 0 or a negative errno. */
int cursors_save(const struct config *config, const uint64_t *cursors);
