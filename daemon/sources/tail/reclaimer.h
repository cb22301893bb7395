/* daemon/sources/tail/reclaimer.h: frees the disk space of owned logs.
 *
 * V8 never rotates its log. So what has been read is punched out, and the log of a process that has
 * ended is deleted. Both wait until the events and the reader's state are synced to the disk. Each
 * worker does one file at a time. */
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
