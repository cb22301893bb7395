/* daemon/base/worker.h: a thread that makes the calls that the loop must not wait for.
 *
 * Each disk has workers of its own, so a hung one stops no other. A worker runs its tasks one at a
 * time, in order. Except for worker_note_progress(), call these functions on the loop. */
#pragma once

#include <uv.h>

#include "daemon/base/list.h"

/* A task that has run this long is reported as hung. */
#define WORKER_HUNG_MS 3000

/* Usually a member of the struct that it works on. */
struct task {
	struct list link;
	void (*run)(struct task *task); /* on the worker */
	void (*done)(
		struct task *task); /* on the loop, afterwards; may be NULL if `run` frees it */
};

struct worker;

/* `name` is a literal, and shows in `top -H`. The thread starts with the first task. */
struct worker *worker_new(uv_loop_t *loop, const char *name);
/* Starts the thread now. If it cannot be started, that is logged and tried again every second, and
 * tasks wait. */
void worker_start(struct worker *worker);
/* False if any worker has failed to get a thread. */
bool workers_have_started(void);

void worker_submit(struct worker *worker, struct task *task, void (*run)(struct task *task),
		   void (*done)(struct task *task));
/* A long task calls this from time to time, so that it is not reported as hung. */
void worker_note_progress(void);
/* How long its task has been running with no progress; 0 if it is idle. */
uint64_t worker_busy_ms(struct worker *worker);

/* From now on, the loop may end while one of this worker's tasks hangs. */
void worker_let_go(struct worker *worker);
/* The worker frees itself once its tasks are done. The loop runs until then, unless a task hangs:
 * so a task's memory must stay valid until its `done`, which may never come. */
void worker_close(struct worker *worker);

static inline bool worker_is_hung(struct worker *worker)
{
	return worker_busy_ms(worker) >= WORKER_HUNG_MS;
}
