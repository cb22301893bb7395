#include "daemon/sources/tail/loop_calls.h"

#include <errno.h>
#include <semaphore.h>

struct call {
	struct list link;
	void (*run)(void *context);
	void *context;
	bool has_run;
	sem_t returned;
};

/* Takes only those that wait now, so that a busy worker cannot keep the loop from other work. */
static void answer_calls(uv_async_t *wake)
{
	struct loop_calls *calls = CONTAINER_OF(wake, struct loop_calls, wake);
	struct list taken;

	list_init(&taken);
	pthread_mutex_lock(&calls->mutex);
	while (!list_is_empty(&calls->waiting))
		list_append(&taken, calls->waiting.next);
	pthread_mutex_unlock(&calls->mutex);
	while (!list_is_empty(&taken)) {
		struct call *call = CONTAINER_OF(taken.next, struct call, link);

		list_remove(&call->link);
		call->has_run = !calls->is_closed;
		if (call->has_run)
			call->run(call->context);
		sem_post(&call->returned);
	}
}

void loop_calls_init(struct loop_calls *calls, uv_loop_t *loop)
{
	*calls = (struct loop_calls){ .mutex = PTHREAD_MUTEX_INITIALIZER };
	list_init(&calls->waiting);
	uv_async_init(loop, &calls->wake, answer_calls);
}

/* The handle stays open, since a worker may be about to signal it. */
void loop_calls_close(struct loop_calls *calls)
{
	pthread_mutex_lock(&calls->mutex);
	calls->is_closed = true;
	pthread_mutex_unlock(&calls->mutex);
	answer_calls(&calls->wake);
	uv_unref((uv_handle_t *)&calls->wake);
}

int loop_call(struct loop_calls *calls, void (*run)(void *context), void *context)
{
	struct call call = { .run = run, .context = context };

	list_init(&call.link);
	sem_init(&call.returned, 0, 0);
	pthread_mutex_lock(&calls->mutex);

	bool is_open = !calls->is_closed;

	if (is_open)
		list_append(&calls->waiting, &call.link);
	pthread_mutex_unlock(&calls->mutex);
	if (is_open)
		uv_async_send(&calls->wake);
	while (is_open && sem_wait(&call.returned) < 0)
		continue;
	sem_destroy(&call.returned);
	return call.has_run ? 0 : -ECANCELED;
}
