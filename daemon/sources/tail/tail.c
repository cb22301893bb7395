#include "daemon/sources/tail/tail.h"

#include "daemon/base/json.h"
#include "daemon/sources/process.h"
#include "daemon/sources/socket/sender_limits.h"
#include "daemon/sources/tail/rotation.h"

#define ACTIVE_POLL_MS 100
#define IDLE_POLL_MS 500
#define ACTIVE_FOR_MS 2000
/* In case the kernel's events overflow, or do not come, as on a network file system. It is that
 * much longer for each TAIL_MAX_FILES that match. */
#define SEARCH_EVERY_MS 1000
#define CHUNKS_PER_TURN 4
/* After that much, a file that never reaches its end makes way for one that waits. */
#define MAX_TURN_BYTES (16 * MiB)
/* From that many files on, an owned log that is dormant is deleted whatever its format. */
#define CROWDED_FILES 1024

static void take_turns(struct tail *tail);

static uint64_t now_ms(const struct tail *tail)
{
	return uv_now(tail->timer.loop);
}

static void search(struct tail *tail)
{
	discovery_search(&tail->discovery);
	tail->has_read = false;
	tail->next_search_ms = now_ms(tail) + SEARCH_EVERY_MS * (1 + tail->discovery.matched_count /
									     TAIL_MAX_FILES);
}

static void poll_files(struct tail *tail)
{
	EACH_IN_LIST(file, &tail->table.files[FILE_POLLED], struct tailed_file, link)
		file_table_move(&tail->table, file, FILE_READY);
}

static enum file_state state_after_reading(const struct file_table *table,
					   const struct tailed_file *file)
{
	if (file->turn_bytes < MAX_TURN_BYTES || table->counts[FILE_POLLED])
		return FILE_READY;
	if (table->counts[FILE_QUEUED_OPEN])
		return file_table_awake_count(table) < TAIL_MAX_AWAKE ? FILE_READY
								      : FILE_QUEUED_OPEN;
	return table->counts[FILE_QUEUED] && file->matched ? FILE_QUEUED : FILE_READY;
}

/* Returns whether it read anything. */
static bool take_turn(struct file_table *table, struct tailed_file *file)
{
	enum tail_progress progress = TAIL_WAITING;
	struct stat status;

	if (fstat(file->fd, &status) < 0) {
		progress = TAIL_DELETED;
	} else if (!tailed_file_has_changed(file, &status) ||
		   rotation_follow(table, file, &status)) {
		progress = tailed_file_read(file, &status, file_table_count(table) > CROWDED_FILES);
	} else if (table->counts[FILE_QUEUED] && status.st_nlink) {
		/* The file that it waits for may need its descriptor. */
		file_table_move(table, file, FILE_QUEUED);
		return false;
	}
	switch (progress) {
	case TAIL_READ:
		file->matched &= status.st_nlink > 0;
		file_table_move(table, file, state_after_reading(table, file));
		return true;
	case TAIL_DELETED:
		rotation_pass_to_replacement(table, file);
		tailed_file_finish(file);
		file_table_forget(table, file);
		return true;
	case TAIL_DORMANT:
		file->is_dormant = true;
		file_table_move(table, file, file->matched ? FILE_IDLE_OPEN : FILE_IDLE);
		return false;
	default:
		file_table_move(table, file, FILE_POLLED);
		return false;
	}
}

static void on_idle(uv_idle_t *idle)
{
	take_turns(CONTAINER_OF(idle, struct tail, backlog));
}

static void on_room(struct intake_waiter *waiter)
{
	uv_idle_start(&CONTAINER_OF(waiter, struct tail, waiter)->backlog, on_idle);
}

static void on_timer(uv_timer_t *timer)
{
	struct tail *tail = CONTAINER_OF(timer, struct tail, timer);

	if (now_ms(tail) >= tail->next_search_ms || !discovery_read_events(&tail->discovery))
		search(tail);
	poll_files(tail);
	take_turns(tail);
}

static bool has_work(const struct file_table *table)
{
	return table->counts[FILE_READY] || table->counts[FILE_QUEUED_OPEN] ||
	       table->counts[FILE_QUEUED];
}

static void schedule(struct tail *tail)
{
	uint64_t poll_ms = now_ms(tail) < tail->active_until_ms ? ACTIVE_POLL_MS : IDLE_POLL_MS;

	if (tail->has_backlog && !intake_is_full(tail->intake))
		uv_idle_start(&tail->backlog, on_idle);
	else
		uv_idle_stop(&tail->backlog);
	if (tail->has_backlog && intake_is_full(tail->intake))
		intake_wait_for_room(tail->intake, &tail->waiter);
	if (tail->intake->config->tail_count && (!uv_is_active((uv_handle_t *)&tail->timer) ||
						 uv_timer_get_due_in(&tail->timer) > poll_ms))
		uv_timer_start(&tail->timer, on_timer, poll_ms, 0);
}

/* Goes round until every file has had nothing, or it is the sockets' turn. */
static void take_turns(struct tail *tail)
{
	struct file_table *table = &tail->table;

	file_table_admit(table);
	for (unsigned chunks = 0, turns = 0;
	     table->counts[FILE_READY] && chunks < CHUNKS_PER_TURN && turns < 2 * TAIL_MAX_AWAKE &&
	     !intake_is_full(tail->intake);
	     turns++) {
		if (take_turn(table, file_table_first(table, FILE_READY))) {
			chunks++;
			tail->has_read = true;
			tail->active_until_ms = now_ms(tail) + ACTIVE_FOR_MS;
		}
	}
	/* Those that were read can now make room for those that found none. */
	if (!has_work(table) && table->has_refused && !table->idle_logs_full && tail->has_read)
		search(tail);
	tail->has_backlog = has_work(table);
	tail->count = file_table_count(table);
	tail->awake_count = file_table_awake_count(table);
	schedule(tail);
}

void tail_catch_up(struct tail *tail)
{
	if (tail->is_closed)
		return;
	search(tail);
	poll_files(tail);
	take_turns(tail);
}

static void on_inotify(uv_poll_t *poll, int status, int events)
{
	struct tail *tail = CONTAINER_OF(poll, struct tail, inotify);

	(void)status;
	(void)events;
	if (!discovery_read_events(&tail->discovery)) {
		tail_catch_up(tail);
	} else if (has_work(&tail->table)) {
		tail->active_until_ms = now_ms(tail) + ACTIVE_FOR_MS;
		take_turns(tail);
	}
}

void tail_configure(struct tail *tail)
{
	tail->table.max_open = sender_limits_max_open_logs(tail->intake);
	discovery_configure(&tail->discovery);
	tail_catch_up(tail);
}

static const char *sender_of_log(struct read_context *context, uint64_t inode, uint32_t user)
{
	const struct tail *tail = CONTAINER_OF(context, struct intake, reading)->tail;

	for (enum file_state state = 0; state < FILE_ABSENT; state++)
		EACH_IN_LIST(file, &tail->table.files[state], struct tailed_file, link)
			if (file->resume_at.inode == inode && *file->resume_at.sender &&
			    file->owner == user)
				return file->resume_at.sender;
	return NULL;
}

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake)
{
	*tail = (struct tail){ .intake = intake,
			       .reclaimer.intake = intake,
			       .waiter.wake = on_room };
	intake->tail = tail;
	intake->reading.sender_of_log = sender_of_log;
	process_senders_init(&intake->source_offsets);
	file_table_init(&tail->table, &tail->reclaimer);
	tail->table.max_open = sender_limits_max_open_logs(intake);
	discovery_init(&tail->discovery, &tail->table);
	list_init(&tail->waiter.link);
	uv_timer_init(loop, &tail->timer);
	uv_idle_init(loop, &tail->backlog);
	if (tail->discovery.finder.inotify_fd >= 0) {
		uv_poll_init(loop, &tail->inotify, tail->discovery.finder.inotify_fd);
		uv_poll_start(&tail->inotify, UV_READABLE, on_inotify);
	}
}

void tail_close(struct tail *tail)
{
	file_table_free(&tail->table);
	reclaimer_close(&tail->reclaimer);
	tail->count = tail->awake_count = 0;
	tail->is_closed = true;
	list_remove(&tail->waiter.link);
	uv_close((uv_handle_t *)&tail->timer, NULL);
	uv_close((uv_handle_t *)&tail->backlog, NULL);
	if (tail->discovery.finder.inotify_fd >= 0)
		uv_close((uv_handle_t *)&tail->inotify, NULL);
	discovery_close(&tail->discovery);
}

bool tail_has_backlog(struct tail *tail)
{
	return tail->has_backlog;
}

size_t tail_file_count(struct tail *tail)
{
	return tail->count;
}

void tail_describe(struct tail *tail, struct json_object *row)
{
	json_put_count(row, "files", tail->count);
	json_put_count(row, "open", tail->awake_count);
	json_put_count(row, "punched_bytes", tail->reclaimer.punched_bytes);
	json_put_count(row, "deleted_files", tail->reclaimer.deleted_files);
}
