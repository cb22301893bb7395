/* daemon/outputs/pass.h: reads one segment once, for all the outputs that are at it.
 *
 * It touches only the spool's disk. One pass runs at a time, as it uses all sorting memory. */
#pragma once

#include "daemon/outputs/output.h"
#include "daemon/outputs/pass_maps.h"

/* The newest checkpoint is kept open, so that it can be restored if someone removes the state
 * directory. A zeroed one holds none. */
struct held_checkpoint {
	uint64_t number;
	int fd;
};

struct pass {
	struct task task;
	struct spool_view spool;
	struct held_checkpoint *checkpoint;
	struct pass_maps *maps;
	struct requests *requests;
	uint64_t segment;  /* 0 to read none, and only call `stage` */
	bool is_inherited; /* an earlier process received the segment */
	struct delivery *deliveries[CONFIG_MAX_OUTPUTS]; /* one for each output */
	unsigned references; /* from unfinished deliveries; counted on the loop */

	uint64_t next_segment; /* the next one that exists in the spool */
	uint64_t segment_bytes;
	int64_t next_match_ns; /* see track_table.h; INT64_MAX for never */
	bool is_missing, is_damaged, is_set_aside;
	struct rule_counts rule_counts[RULES_MAX]; /* of the top-level rules */
	struct named_counts counts;
};

void pass_run(struct pass *pass);
/* Call it on the worker for passes, after the last pass. */
void held_checkpoint_close(struct held_checkpoint *checkpoint);
