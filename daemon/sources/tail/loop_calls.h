/* daemon/sources/tail/loop_calls.h: lets a worker run a function on the loop, and wait for it.
 *
 * The worker is stopped meanwhile, so the function may use the data of both threads. The loop never
 * waits for the worker. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "daemon/base/list.h"

/* It must last as long as the process, since a hung worker may call at any later time. */
struct loop_calls {
	pthread_mutex_t mutex;
	struct list waiting;
	bool is_closed;
	uv_async_t wake;
};

void loop_calls_init(struct loop_calls *calls, uv_loop_t *loop);
/* Refuses the calls that wait, and all later ones. */
void loop_calls_close(struct loop_calls *calls);

/* For a worker. Returns 0, or -ECANCELED if the call was refused. */
int loop_call(struct loop_calls *calls, void (*run)(void *context), void *context);
