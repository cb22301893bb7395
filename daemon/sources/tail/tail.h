/* daemon/sources/tail/tail.h: finds the files that match the patterns, and gives each its turn.
 *
 * Growth is polled, since V8 writes a line at a time and waking for each would cost more than
 * reading it. The kernel tells only of new and closed files, which must be read at once: a rerun
 * may be about to overwrite them. */
#pragma once

#include "daemon/sources/tail/tailed_file.h"

#define TAIL_MAX_FILES 4096
#define TAIL_MAX_AWAKE 256

struct tail {
	struct intake *intake;
	struct tailed_file **files;
	size_t count, capacity, awake_count, next_turn;
	struct map index_of_key;
	struct reclaimer reclaimer;
	struct log_limit log;

	int inotify_fd;
	uv_poll_t inotify;
	uv_timer_t timer;
	uv_idle_t backlog;
	struct intake_waiter waiter;
	uint64_t next_search_ms, active_until_ms;
	bool searched, has_backlog;
};

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake);
/* Looks for new files and growth now. `has_backlog` is true until all that was found is read. */
void tail_catch_up(struct tail *tail);
/* After the intake's configuration has changed. */
void tail_configure(struct tail *tail);
void tail_close(struct tail *tail);
