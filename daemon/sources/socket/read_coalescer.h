/* daemon/sources/socket/read_coalescer.h: reads several small writes in one wake-up of the loop.
 *
 * Waking for each small write costs ten times as much as handling its event. So when small reads
 * follow each other closely, the connections that make them move from libuv to an epoll set here.
 * While the set stays busy, it is read on a timer. The pause is too short for a sender's socket
 * buffer to fill, and the loop serves everything else during it.
 *
 * They share one timer because many slow senders wake the loop as often as one fast sender. */
#pragma once

#include <stdbool.h>
#include <uv.h>

#include "lib/base/units.h"

/* A connection that reads this much at once gains nothing from a pause. */
#define READ_COALESCER_SMALL_BYTES (16 * KiB)

struct read_coalescer {
	void (*on_readable)(void *connection);
	int epoll_fd, timer_fd; /* all -1 if any could not be made; then nothing is paused */
	/* An epoll set that holds only the first, and that libuv polls. A pause is made here: libuv
	 * would remove and add the first set, for which the kernel visits each connection. */
	int gate_fd;
	uv_poll_t set, timer;
	uint64_t small_reads; /* in close succession */
	int64_t last_read_ns;
};

/* `on_readable` may still be called for a connection that was removed in the same loop turn. */
void read_coalescer_init(struct read_coalescer *coalescer, uv_loop_t *loop,
			 void (*on_readable)(void *connection));
/* Counts a read of any connection; `len` is 0 at the end of a stream. Returns whether that
 * connection should now be in the set. */
bool read_coalescer_note_read(struct read_coalescer *coalescer, size_t len, int64_t now_ns);
/* Returns 0 or a negative errno. */
int read_coalescer_add(struct read_coalescer *coalescer, int fd, void *connection);
void read_coalescer_remove(struct read_coalescer *coalescer, int fd);
void read_coalescer_close(struct read_coalescer *coalescer);
