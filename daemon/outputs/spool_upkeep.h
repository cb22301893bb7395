/* daemon/outputs/spool_upkeep.h: how far each output is in the spool, and what may leave it. */
#pragma once

#include "daemon/outputs/finish_job.h"

/* An event that arrived this long ago is in the spool. */
#define SPOOLED_AFTER_NS (500 * NS_PER_MS)

/* `wanted_bytes`, but at most the free space of the state's disk divided by `divisor`. */
uint64_t spool_disk_budget(const struct config *config, uint64_t wanted_bytes, unsigned divisor);
/* All that arrived before this time is in the segments before `next_segment`. */
int64_t spool_settled_ns(const struct finish_job *job, uint64_t next_segment);

/* Past the job's segment, for each output that took it. */
void spool_move_cursors(struct finish_job *job);
/* Finished segments stay a while for snapshots, triggers and tree rules. */
void spool_remove_old(struct finish_job *job);
