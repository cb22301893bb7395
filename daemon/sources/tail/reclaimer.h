/* daemon/sources/tail/reclaimer.h: gives back the disk space of logs that are handed over to us.
 *
 * V8 never rotates its log. What has been read is punched out of it, and the log of
 * a process that is gone is deleted; both only once the events, and what is
 * needed to read on, would survive a power cut. Each worker does one file at a time. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/worker.h"
#include "daemon/sources/tail/registry.h"

struct reclaimer {
	struct registry *registry;
	struct worker *worker;
	_Atomic(struct reclaim_job *) job; /* while one is under way; only the loop sets it */
	bool is_closed;
	struct log_limit log;
};

/* These two are for the loop. Closing drops a job that has not started. */
void reclaimer_init(struct reclaimer *reclaimer, struct registry *registry, struct worker *worker);
void reclaimer_close(struct reclaimer *reclaimer);

/* These two are for the worker. They return 0, or -EBUSY while another job is under way.
 * On success the job owns the content of `reader_state`. */
int reclaimer_punch(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		    const char *path, struct buffer *reader_state);
int reclaimer_delete(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		     const char *path);
