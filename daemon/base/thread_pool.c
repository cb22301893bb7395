#include "daemon/base/thread_pool.h"

#include <pthread.h>
#include <string.h>

#include "daemon/base/log.h"

/* libuv's pool, and one for each direction of a fleet. */
#define THREAD_COUNT 6

static void *wait_for_others(void *mutex)
{
	pthread_mutex_lock(mutex);
	pthread_mutex_unlock(mutex);
	return NULL;
}

bool thread_pool_start(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_t threads[THREAD_COUNT];
	int count = 0, err = 0;

	pthread_mutex_lock(&mutex);
	while (count < THREAD_COUNT &&
	       !(err = pthread_create(&threads[count], NULL, wait_for_others, &mutex)))
		count++;
	pthread_mutex_unlock(&mutex);
	while (count)
		pthread_join(threads[--count], NULL);
	if (err)
		log_error(
			"cannot start %d threads: %s; raise the limit on processes (ulimit -u, or the unit's LimitNPROC= and TasksMax=)",
			THREAD_COUNT, strerror(err));
	return !err;
}
