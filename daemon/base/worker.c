#include "daemon/base/worker.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/base/thread.h"
#include "lib/base/alloc.h"

#define CHECK_MS 1000

struct worker {
	pthread_mutex_t mutex;
	pthread_cond_t wake;
	/* Under the mutex. */
	struct list waiting, finished;

	size_t task_count; /* a task counts until its `done`, which may submit more, returns */
	bool is_closing, has_ended;

	_Atomic uint64_t busy_since_ms; /* 0 while it is idle */

	/* Used only on the loop. */
	const char *name;
	uv_async_t news;
	uv_timer_t timer;
	size_t open_handles;
	bool has_thread;
};

static bool has_lacked_thread;
static _Thread_local struct worker *own_worker;

static struct task *take_first(struct list *tasks)
{
	struct task *task = CONTAINER_OF(tasks->next, struct task, link);

	list_remove(&task->link);
	return task;
}

static void *run_tasks(void *context)
{
	struct worker *worker = context;

	prctl(PR_SET_NAME, worker->name);
	own_worker = worker;

	pthread_mutex_lock(&worker->mutex);
	while (!worker->is_closing || worker->task_count) {
		if (list_is_empty(&worker->waiting)) {
			pthread_cond_wait(&worker->wake, &worker->mutex);
			continue;
		}

		struct task *task = take_first(&worker->waiting);
		bool has_done = task->done;

		worker->busy_since_ms = clock_monotonic_ms();
		pthread_mutex_unlock(&worker->mutex);
		task->run(task);
		pthread_mutex_lock(&worker->mutex);
		worker->busy_since_ms = 0;
		if (!has_done) {
			worker->task_count--;
			continue;
		}
		list_append(&worker->finished, &task->link);
		/* Unlocked, so that the loop does not wake only to wait for the mutex. */
		pthread_mutex_unlock(&worker->mutex);
		uv_async_send(&worker->news);
		pthread_mutex_lock(&worker->mutex);
	}
	worker->has_ended = true;
	uv_async_send(&worker->news);
	pthread_mutex_unlock(&worker->mutex);
	return NULL;
}

static void on_closed(uv_handle_t *handle)
{
	struct worker *worker = handle->data;

	if (--worker->open_handles)
		return;
	pthread_mutex_destroy(&worker->mutex);
	pthread_cond_destroy(&worker->wake);
	free(worker);
}

static void close_handles(struct worker *worker)
{
	uv_close((uv_handle_t *)&worker->news, on_closed);
	uv_close((uv_handle_t *)&worker->timer, on_closed);
}

static void on_news(uv_async_t *news)
{
	struct worker *worker = news->data;

	pthread_mutex_lock(&worker->mutex);
	while (!list_is_empty(&worker->finished)) {
		struct task *task = take_first(&worker->finished);

		pthread_mutex_unlock(&worker->mutex);
		task->done(task);
		pthread_mutex_lock(&worker->mutex);
		if (!--worker->task_count && worker->is_closing)
			pthread_cond_signal(&worker->wake);
	}

	bool has_ended = worker->has_ended;

	pthread_mutex_unlock(&worker->mutex);
	if (has_ended)
		close_handles(worker);
}

static void start_thread(uv_timer_t *timer)
{
	struct worker *worker = timer->data;
	int err = thread_start(run_tasks, worker);

	worker->has_thread = !err;
	if (!err)
		return;
	if (!has_lacked_thread)
		log_error("cannot start a thread: %s; " THREAD_LIMIT_HINT, strerror(-err));
	has_lacked_thread = true;
	uv_timer_start(timer, start_thread, CHECK_MS, 0);
}

struct worker *worker_new(uv_loop_t *loop, const char *name)
{
	struct worker *worker = must_alloc(sizeof(*worker));

	*worker = (struct worker){ .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .wake = PTHREAD_COND_INITIALIZER,
				   .name = name,
				   .open_handles = 2 };
	list_init(&worker->waiting);
	list_init(&worker->finished);
	uv_async_init(loop, &worker->news, on_news);
	uv_timer_init(loop, &worker->timer);
	worker->news.data = worker->timer.data = worker;
	return worker;
}

void worker_start(struct worker *worker)
{
	if (!worker->has_thread && !uv_is_active((uv_handle_t *)&worker->timer))
		start_thread(&worker->timer);
}

bool workers_have_started(void)
{
	return !has_lacked_thread;
}

void worker_submit(struct worker *worker, struct task *task, void (*run)(struct task *task),
		   void (*done)(struct task *task))
{
	*task = (struct task){ .run = run, .done = done };
	list_init(&task->link);
	pthread_mutex_lock(&worker->mutex);
	list_append(&worker->waiting, &task->link);
	worker->task_count++;
	pthread_mutex_unlock(&worker->mutex);
	pthread_cond_signal(&worker->wake);
	worker_start(worker);
}

void worker_note_progress(void)
{
	if (own_worker)
		own_worker->busy_since_ms = clock_monotonic_ms();
}

uint64_t worker_busy_ms(struct worker *worker)
{
	uint64_t since_ms = worker->busy_since_ms;

	return since_ms ? clock_monotonic_ms() - since_ms : 0;
}

static void let_go_if_hung(uv_timer_t *timer)
{
	struct worker *worker = timer->data;

	if (worker_is_hung(worker))
		uv_unref((uv_handle_t *)&worker->news);
}

void worker_let_go(struct worker *worker)
{
	uv_timer_start(&worker->timer, let_go_if_hung, 0, CHECK_MS / 4);
	uv_unref((uv_handle_t *)&worker->timer);
}

void worker_close(struct worker *worker)
{
	if (!worker->has_thread) {
		close_handles(worker);
		return;
	}
	pthread_mutex_lock(&worker->mutex);
	worker->is_closing = true;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->mutex);
	worker_let_go(worker);
}
