#include "daemon/base/log_queue.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/thread.h"
#include "lib/base/buffer.h"

#define MAX_QUEUED_BYTES (64 * KiB)

static struct {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	struct buffer lines;
	uint64_t dropped, reported;
	_Atomic bool has_thread;
	bool is_writing;
} queue = { .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

/* Whoever shares the descriptor may have made it non-blocking. */
static void write_all(struct str text)
{
	while (text.len) {
		ssize_t len = write(STDERR_FILENO, text.data, text.len);

		if (len >= 0)
			text = str_after(text, (size_t)len);
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return;
	}
}

static void *write_lines(void *unused)
{
	pthread_mutex_lock(&queue.mutex);
	for (;;) {
		while (!queue.lines.len)
			pthread_cond_wait(&queue.changed, &queue.mutex);

		struct buffer lines = queue.lines;

		if (queue.dropped > queue.reported)
			buffer_format(
				&lines,
				"traced: %" PRIu64
				" log lines were dropped, since standard error took no more\n",
				queue.dropped - queue.reported);
		queue.reported = queue.dropped;
		queue.lines = (struct buffer){ 0 };
		queue.is_writing = true;
		pthread_mutex_unlock(&queue.mutex);
		write_all(buffer_str(&lines));
		buffer_free(&lines);
		pthread_mutex_lock(&queue.mutex);
		queue.is_writing = false;
		pthread_cond_broadcast(&queue.changed);
	}
	return unused;
}

int log_queue_start(void)
{
	int err = thread_start(write_lines, NULL);

	queue.has_thread = !err;
	return err;
}

void log_queue_stop(void)
{
	int err = 0;

	pthread_mutex_lock(&queue.mutex);
	while (!err && (queue.lines.len || queue.is_writing)) {
		struct timespec deadline;

		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_sec++;
		err = pthread_cond_clockwait(&queue.changed, &queue.mutex, CLOCK_MONOTONIC,
					     &deadline);
	}
	queue.has_thread = err != 0;
	pthread_mutex_unlock(&queue.mutex);
}

void log_queue_write(struct str lines)
{
	if (!queue.has_thread) {
		write_all(lines);
		return;
	}
	pthread_mutex_lock(&queue.mutex);
	if (queue.lines.len + lines.len > MAX_QUEUED_BYTES)
		queue.dropped++;
	else
		buffer_append_str(&queue.lines, lines);
	pthread_mutex_unlock(&queue.mutex);
	pthread_cond_broadcast(&queue.changed);
}

uint64_t log_queue_dropped_lines(void)
{
	pthread_mutex_lock(&queue.mutex);

	uint64_t dropped = queue.dropped;

	pthread_mutex_unlock(&queue.mutex);
	return dropped;
}
