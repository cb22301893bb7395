/* daemon/sources/tail/tail.h: follows the files that match the patterns.
 *
 * Each folder of the patterns has a worker, which makes all calls on files and /proc. The loop only
 * parses what the workers have read.
 *
 * Growth is polled, since V8 writes a line at a time and waking for each would cost more than
 * reading it. The kernel tells only of files that are made, closed, renamed or deleted, which must
 * be read at once: a rerun may be about to overwrite them. */
#pragma once

#include "daemon/sources/tail/file_table.h"

struct json_object;

/* It must last as long as the process, since a hung worker may use it at any later time. */
struct tail {
	struct registry registry;
	struct file_quotas quotas;
	struct list folders;
	uv_timer_t timer;
	struct intake_waiter waiter;
	bool has_started, has_backlog, is_closed;

	size_t count, awake_count; /* of files */
};

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake);
/* Has the workers look for new files and growth. The first call starts them. */
void tail_catch_up(struct tail *tail);
/* After the intake's configuration has changed. */
void tail_configure(struct tail *tail);
void tail_close(struct tail *tail);

/* True from tail_catch_up() until all that was in the logs then has been read. Folders that hang
 * are left out. */
bool tail_has_backlog(struct tail *tail);
size_t tail_file_count(struct tail *tail);
/* Puts the keys of "tail" in `status`. */
void tail_describe(struct tail *tail, struct json_object *row);
