#include "daemon/sources/tail/tail.h"

#include "daemon/base/json.h"
#include "daemon/sources/process.h"
#include "daemon/sources/sender_limits.h"
#include "daemon/sources/tail/folder.h"
#include "daemon/sources/tail/idle_logs.h"
#include "daemon/sources/tail/log_stream.h"
#include "lib/base/alloc.h"

#define ACTIVE_POLL_MS 100
#define IDLE_POLL_MS 500

#define EACH_FOLDER(folder_, tail) EACH_IN_LIST(folder_, &(tail)->folders, struct folder, link)

static void schedule(struct tail *tail);

/* Not const, because each folder takes a reference to it for its worker. */
static struct config *config_of(const struct tail *tail)
{
	return (struct config *)tail->registry.intake->config;
}

static struct folder *find_folder(struct tail *tail, const char *dir)
{
	EACH_FOLDER(folder, tail)
	if (!folder->is_closing &&
	    (dir && folder->dir ? !strcmp(dir, folder->dir) : dir == folder->dir))
		return folder;
	return NULL;
}

static void on_folder_change(struct folder *folder)
{
	schedule(folder->owner);
}

static void add_folder(struct tail *tail, const char *dir);

/* Source offsets that no pattern matches are kept until their files are gone, in case one does
 * again. Looking for those files takes a worker too. */
static void distribute_offsets(struct tail *tail)
{
	struct tail_offset resume_at;
	struct str stored_path;

	for (size_t i = 0;
	     !find_folder(tail, NULL) &&
	     registry_next_unclaimed(&tail->registry, &i, &resume_at, &stored_path);) {
		char *path = must_format("%.*s", STR_ARG(stored_path));

		if (!tail_entry_for(config_of(tail), path))
			add_folder(tail, NULL);
		free(path);
	}
	EACH_FOLDER(folder, tail)
	folder->adopts_offsets = true;
}

static void on_folder_closed(struct folder *folder)
{
	struct tail *tail = folder->owner;

	list_remove(&folder->link);
	if (tail->is_closed)
		return;
	distribute_offsets(tail);
	schedule(tail);
}

static void add_folder(struct tail *tail, const char *dir)
{
	struct folder *folder = folder_new(tail->timer.loop, &tail->registry, &tail->quotas, dir);

	folder->owner = tail;
	folder->on_change = on_folder_change;
	folder->on_closed = on_folder_closed;
	folder->owes_idle_logs = tail->registry.is_pruning;
	folder_configure(folder, config_of(tail));
	list_append(&tail->folders, &folder->link);
}

/* An idle log is gone only if no folder has seen it. */
static void prune_idle_logs(struct tail *tail)
{
	bool is_full = false, is_owed = false;

	EACH_FOLDER(folder, tail)
	{
		is_full |= folder->idle_logs_full;
		is_owed |= folder->owes_idle_logs && !folder->is_closing;
		folder->idle_logs_full = false;
	}
	if (tail->registry.is_pruning && !is_owed) {
		idle_logs_end_pruning(&tail->registry);
	} else if (is_full && !tail->registry.is_pruning) {
		tail->registry.is_pruning = true;
		EACH_FOLDER(folder, tail)
		folder->owes_idle_logs = true;
	}
}

/* Lets folders claim the files that other folders have released. */
static void transfer_files(struct tail *tail)
{
	bool has_disowned = false;

	EACH_FOLDER(folder, tail)
	{
		folder->wants_search |=
			tail->registry.has_released && folder->context.client.waits_for_file;
		has_disowned |= folder->has_disowned;
		folder->has_disowned = false;
	}
	tail->registry.has_released = false;
	if (has_disowned)
		distribute_offsets(tail);
	EACH_FOLDER(folder, tail)
	folder_adopt_offsets(folder);
}

static void on_timer(uv_timer_t *timer)
{
	struct tail *tail = CONTAINER_OF(timer, struct tail, timer);

	EACH_FOLDER(folder, tail)
	folder->wants_poll = folder->dir;
	schedule(tail);
}

static void on_room(struct intake_waiter *waiter)
{
	schedule(CONTAINER_OF(waiter, struct tail, waiter));
}

static void schedule(struct tail *tail)
{
	struct intake *intake = tail->registry.intake;
	uint64_t poll_ms = IDLE_POLL_MS;
	bool has_work = false;

	prune_idle_logs(tail);
	transfer_files(tail);
	tail->has_backlog = false;
	tail->count = tail->awake_count = 0;
	EACH_FOLDER(folder, tail)
	{
		folder_run(folder);
		tail->has_backlog |= !folder_is_hung(folder) && folder_has_backlog(folder);
		tail->count += folder->file_count;
		tail->awake_count += folder->awake_count;
		has_work |= folder->has_work;
		if (uv_now(tail->timer.loop) < folder->active_until_ms)
			poll_ms = ACTIVE_POLL_MS;
	}
	if (has_work && intake_is_full(intake))
		intake_wait_for_room(intake, &tail->waiter);
	if ((intake->config->tail_count || tail->has_backlog) &&
	    (!uv_is_active((uv_handle_t *)&tail->timer) ||
	     uv_timer_get_due_in(&tail->timer) > poll_ms))
		uv_timer_start(&tail->timer, on_timer, poll_ms, 0);
}

static bool has_pattern_in(const struct config *config, const char *dir)
{
	for (size_t i = 0; i < config->tail_count; i++)
		if (tail_entry_is_in(&config->tails[i], dir))
			return true;
	return false;
}

void tail_configure(struct tail *tail)
{
	struct config *config = config_of(tail);
	size_t folder_count = 0;

	if (tail->is_closed)
		return;
	tail->has_started = true;
	for (size_t i = 0; i < config->tail_count; i++) {
		char *dir = log_pattern_directory(config->tails[i].pattern);

		if (!find_folder(tail, dir))
			add_folder(tail, dir);
		free(dir);
	}
	EACH_FOLDER(folder, tail)
	{
		if (folder->dir && !has_pattern_in(config, folder->dir))
			folder_close(folder);
		else if (!folder->is_closing)
			folder_configure(folder, config);
		folder_count += folder->dir && !folder->is_closing;
	}
	quota_configure(&tail->quotas.files, TAIL_MAX_FILES, folder_count);
	quota_configure(&tail->quotas.awake, TAIL_MAX_AWAKE, folder_count);
	quota_configure(&tail->quotas.open, sender_limits_max_open_logs(tail->registry.intake),
			folder_count);
	distribute_offsets(tail);
	schedule(tail);
}

void tail_catch_up(struct tail *tail)
{
	if (tail->is_closed)
		return;
	EACH_FOLDER(folder, tail)
	folder->wants_search = true;
	if (tail->has_started)
		schedule(tail);
	else
		tail_configure(tail);
}

static const char *sender_of_log(struct read_context *context, uint64_t inode, uint32_t user,
				 const char *sender)
{
	return registry_join_log(&CONTAINER_OF(context, struct intake, reading)->tail->registry,
				 inode, user, sender);
}

void tail_init(struct tail *tail, uv_loop_t *loop, struct intake *intake)
{
	*tail = (struct tail){ .waiter.wake = on_room };
	intake->tail = tail;
	intake->reading.sender_of_log = sender_of_log;
	process_senders_init(&intake->source_offsets);
	registry_init(&tail->registry, loop, intake);
	list_init(&tail->folders);
	list_init(&tail->waiter.link);
	uv_timer_init(loop, &tail->timer);
}

void tail_close(struct tail *tail)
{
	log_streams_close_all(&tail->registry);
	registry_close(&tail->registry);
	EACH_FOLDER(folder, tail)
	folder_close(folder);
	tail->count = tail->awake_count = 0;
	tail->has_backlog = false;
	tail->is_closed = true;
	list_remove(&tail->waiter.link);
	uv_close((uv_handle_t *)&tail->timer, NULL);
}

bool tail_has_backlog(struct tail *tail)
{
	return tail->has_backlog;
}

size_t tail_file_count(struct tail *tail)
{
	return tail->count;
}

static void describe_errors(const struct config *config, struct folder *folder, struct buffer *text)
{
	bool is_hung = folder_is_hung(folder);

	for (size_t i = 0; (is_hung || folder->error) && i < config->tail_count; i++)
		if (tail_entry_is_in(&config->tails[i], folder->dir))
			buffer_format(text, "%s%s: %s", text->len ? "; " : "",
				      config->tails[i].pattern,
				      is_hung ? "its disk does not answer" : folder->error);
}

void tail_describe(struct tail *tail, struct json_object *row)
{
	struct buffer errors = { 0 };

	json_put_count(row, "files", tail->count);
	json_put_count(row, "open", tail->awake_count);
	json_put_count(row, "punched_bytes", tail->registry.punched_bytes);
	json_put_count(row, "deleted_files", tail->registry.deleted_files);
	EACH_FOLDER(folder, tail)
	if (!folder->is_closing)
		describe_errors(config_of(tail), folder, &errors);
	if (errors.len)
		json_put_text(row, "error", buffer_str(&errors));
	buffer_free(&errors);
}
