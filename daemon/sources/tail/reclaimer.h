/* daemon/sources/tail/reclaimer.h: gives back the disk space of logs that are handed over to us.
 *
 * V8 never rotates its log. What has been read is punched out of it, and the log of
 * a process that is gone is deleted; both only once the events, and what is
 * needed to read on, would survive a power cut. One file is done at a time. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/sources/tail/tail_offset.h"

struct reclaimer {
	struct intake *intake;
	struct reclaim_job *job; /* while one is under way */
	uint64_t punched_bytes, deleted_files;
	struct log_limit log;
};

/* Both do nothing and return false while another is under way. `reader_state` is taken over. */
bool reclaimer_punch(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		     const char *path, struct buffer *reader_state);
bool reclaimer_delete(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		      const char *path);
/* Drops a job that has not started. */
void reclaimer_close(struct reclaimer *reclaimer);
