/* daemon/sources/tail/tail.h: follows the files that match the patterns, and gives each its turn.
 *
 * Growth is polled, since V8 writes a line at a time and waking for each would cost more than
 * reading it. The kernel tells only of files that are made, closed, renamed or deleted, which must
 * be read at once: a rerun may be about to overwrite them. */
#pragma once

#include "daemon/sources/tail/discovery.h"

struct json_object;

struct tail {
	struct intake *intake;
	struct file_table table;
	struct discovery discovery;
	struct reclaimer reclaimer;
	size_t count, awake_count; /* of the table, after the latest turn */

	uv_poll_t inotify;
	uv_timer_t timer;
	uv_idle_t backlog;
	struct intake_waiter waiter;
	uint64_t next_search_ms, active_until_ms;
	bool has_read; /* since the latest search */
	bool has_backlog, is_closed;
};

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake);
/* Looks for new files and growth now. `has_backlog` is true until all that was found is read. */
void tail_catch_up(struct tail *tail);
/* After the intake's configuration has changed. */
void tail_configure(struct tail *tail);
void tail_close(struct tail *tail);

bool tail_has_backlog(struct tail *tail);
size_t tail_file_count(struct tail *tail);
/* Puts the keys of "tail" in `status`. */
void tail_describe(struct tail *tail, struct json_object *row);
