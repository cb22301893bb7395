#include "daemon/sources/socket/read_coalescer.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "lib/base/compiler.h"

#define SMALL_READS_BEFORE_PAUSING 16
/* A Unix socket's default buffer holds about 270 small writes, which take a sender longer. */
#define PAUSE_NS (200 * NS_PER_US)
#define CLOSE_SUCCESSION_NS (450 * NS_PER_US)
#define MAX_READS_PER_TURN 256
/* Roughly; it only says how much to prefetch. */
#define CONNECTION_BYTES 832

/* Among many connections, each has left the CPU's cache since its last read. */
static void prefetch_connection(const char *connection)
{
	for (size_t offset = 0; offset < CONNECTION_BYTES; offset += 64)
		__builtin_prefetch(connection + offset);
}

/* Returns whether to pause before the next reads. */
static bool read_set(struct read_coalescer *coalescer)
{
	struct epoll_event ready[MAX_READS_PER_TURN];
	int count = epoll_wait(coalescer->epoll_fd, ready, MAX_READS_PER_TURN, 0);

	if (count <= 0)
		coalescer->small_reads = 0;
	for (int i = 0; i < count; i++) {
		if (i + 1 < count)
			prefetch_connection(ready[i + 1].data.ptr);
		coalescer->on_readable(ready[i].data.ptr);
	}
	return coalescer->epoll_fd >= 0 && count < MAX_READS_PER_TURN &&
	       coalescer->small_reads >= SMALL_READS_BEFORE_PAUSING;
}

/* 0 stops the timer. Setting it also clears an expiry, so it is never read. */
static void set_timer(const struct read_coalescer *coalescer, long ns)
{
	timerfd_settime(coalescer->timer_fd, 0, &(struct itimerspec){ .it_value.tv_nsec = ns },
			NULL);
}

static int watch_set(const struct read_coalescer *coalescer, int operation, uint32_t events)
{
	return epoll_ctl(coalescer->gate_fd, operation, coalescer->epoll_fd,
			 &(struct epoll_event){ .events = events });
}

static void on_set_readable(uv_poll_t *set, int status, int events)
{
	struct read_coalescer *coalescer = CONTAINER_OF(set, struct read_coalescer, set);

	(void)status, (void)events;
	if (read_set(coalescer)) {
		watch_set(coalescer, EPOLL_CTL_MOD, 0);
		set_timer(coalescer, PAUSE_NS);
	}
}

static void on_pause_over(uv_poll_t *timer, int status, int events)
{
	struct read_coalescer *coalescer = CONTAINER_OF(timer, struct read_coalescer, timer);

	(void)status, (void)events;
	if (read_set(coalescer)) {
		set_timer(coalescer, PAUSE_NS);
	} else if (coalescer->epoll_fd >= 0) {
		set_timer(coalescer, 0);
		watch_set(coalescer, EPOLL_CTL_MOD, EPOLLIN);
	}
}

static void close_descriptors(struct read_coalescer *coalescer)
{
	int *fds[] = { &coalescer->gate_fd, &coalescer->epoll_fd, &coalescer->timer_fd };

	for (size_t i = 0; i < COUNT_OF(fds); i++) {
		if (*fds[i] >= 0)
			close(*fds[i]);
		*fds[i] = -1;
	}
}

void read_coalescer_init(struct read_coalescer *coalescer, uv_loop_t *loop,
			 void (*on_readable)(void *connection))
{
	*coalescer = (struct read_coalescer){
		.on_readable = on_readable,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.gate_fd = epoll_create1(EPOLL_CLOEXEC),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
	};
	if (coalescer->timer_fd < 0 || watch_set(coalescer, EPOLL_CTL_ADD, EPOLLIN) < 0) {
		close_descriptors(coalescer);
		return;
	}
	uv_poll_init(loop, &coalescer->set, coalescer->gate_fd);
	uv_poll_init(loop, &coalescer->timer, coalescer->timer_fd);
	uv_poll_start(&coalescer->set, UV_READABLE, on_set_readable);
	uv_poll_start(&coalescer->timer, UV_READABLE, on_pause_over);
}

bool read_coalescer_note_read(struct read_coalescer *coalescer, size_t len, int64_t now_ns)
{
	bool is_close = now_ns - coalescer->last_read_ns < CLOSE_SUCCESSION_NS;

	coalescer->last_read_ns = now_ns;
	coalescer->small_reads = is_close && len && len < READ_COALESCER_SMALL_BYTES
					 ? coalescer->small_reads + 1
					 : 0;
	return coalescer->small_reads >= SMALL_READS_BEFORE_PAUSING;
}

int read_coalescer_add(struct read_coalescer *coalescer, int fd, void *connection)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = connection };

	return epoll_ctl(coalescer->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void read_coalescer_remove(struct read_coalescer *coalescer, int fd)
{
	epoll_ctl(coalescer->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void read_coalescer_close(struct read_coalescer *coalescer)
{
	if (coalescer->epoll_fd < 0)
		return;
	uv_close((uv_handle_t *)&coalescer->set, NULL);
	uv_close((uv_handle_t *)&coalescer->timer, NULL);
	close_descriptors(coalescer);
}
