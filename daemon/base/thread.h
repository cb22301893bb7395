/* daemon/base/thread.h: starts threads that nobody waits for. */
#pragma once

#include <pthread.h>

#define THREAD_LIMIT_HINT \
	"raise the limit on processes (ulimit -u, or the unit's LimitNPROC= and TasksMax=)"

/* Returns 0 or a negative errno. */
static inline int thread_start(void *(*run)(void *context), void *context)
{
	pthread_t thread;
	int err = pthread_create(&thread, NULL, run, context);

	if (!err)
		pthread_detach(thread);
	return -err;
}
