#include "daemon/sources/tail/folder.h"

#include "daemon/sources/tail/turns.h"
#include "lib/base/alloc.h"
#include "lib/read/v8/symbols.h"

#define ACTIVE_FOR_MS 2000
/* The patterns are searched this often, because inotify events may overflow, and do not come on a
 * network file system. Each TAIL_MAX_FILES matching files add the same time again. */
#define SEARCH_EVERY_MS 1000

static struct registry *registry_of(const struct folder *folder)
{
	return folder->context.client.registry;
}

static void search(struct folder *folder)
{
	discovery_search(&folder->discovery, folder->round.reports_idle_logs);
	folder->has_read = false;
	folder->round.has_searched = true;
}

static void run_round(struct task *task)
{
	struct folder *folder = CONTAINER_OF(task, struct folder, round.task);
	struct round *round = &folder->round;
	struct file_table *table = &folder->table;

	file_table_update_quotas(table);
	if (round->configures)
		round->has_disowned = discovery_configure(&folder->discovery, folder->config);

	/* Read the events first, so that a rename is known before a file is released to another
	 * worker. */
	bool has_lost_events = !discovery_read_events(&folder->discovery);

	discovery_release_wanted(&folder->discovery, &round->wanted_keys);
	if (round->searches || has_lost_events)
		search(folder);
	round->has_activity = !round->polls && file_table_has_work(table);
	if (round->polls || round->has_searched)
		turns_poll(table);
	if (turns_take(table))
		round->has_activity = folder->has_read = true;
	/* Files that have been read to their end can now make room for those that were refused. */
	if (!file_table_has_work(table) && table->has_refused && !table->idle_logs_full &&
	    folder->has_read)
		search(folder);
}

static void on_inotify(uv_poll_t *poll, int status, int events)
{
	struct folder *folder = CONTAINER_OF(poll, struct folder, inotify);

	(void)status;
	(void)events;
	/* The descriptor stays readable until the worker has read the events. */
	uv_poll_stop(poll);
	folder->wants_events = true;
	folder->on_change(folder);
}

static bool has_inotify(const struct folder *folder)
{
	return folder->inotify.loop;
}

static void take_results(struct folder *folder)
{
	const struct round *round = &folder->round;
	uint64_t now_ms = uv_now(folder->loop);

	folder->file_count = file_table_count(&folder->table);
	folder->awake_count = file_table_awake_count(&folder->table);
	folder->has_work = file_table_has_work(&folder->table);
	folder->has_disowned |= round->has_disowned;
	if (round->has_activity)
		folder->active_until_ms = now_ms + ACTIVE_FOR_MS;
	if (!round->has_searched)
		return;
	folder->idle_logs_full = folder->table.idle_logs_full;
	folder->next_search_ms =
		now_ms + SEARCH_EVERY_MS * (1 + folder->discovery.matched_count / TAIL_MAX_FILES);
	folder->owes_idle_logs &= !round->reports_idle_logs;
	free(folder->error);
	folder->error = folder->discovery.error ? must_strdup(folder->discovery.error) : NULL;
}

static void end_round(struct task *task)
{
	struct folder *folder = CONTAINER_OF(task, struct folder, round.task);

	folder->round.is_running = false;
	map_free(&folder->round.wanted_keys);
	config_release(folder->round.old_config);
	if (folder->is_closing)
		return;
	take_results(folder);
	if (!has_inotify(folder) && folder->discovery.finder.inotify_fd >= 0)
		uv_poll_init(folder->loop, &folder->inotify, folder->discovery.finder.inotify_fd);
	if (has_inotify(folder) && !folder->wants_events &&
	    !uv_is_active((uv_handle_t *)&folder->inotify))
		uv_poll_start(&folder->inotify, UV_READABLE, on_inotify);
	folder->on_change(folder);
}

void folder_adopt_offsets(struct folder *folder)
{
	if (!folder->adopts_offsets || folder->round.is_running || folder->is_closing)
		return;

	const struct config *config = folder->next_config ? folder->next_config : folder->config;
	struct tail_offset resume_at;
	struct str stored_path;

	for (size_t i = 0;
	     registry_next_unclaimed(registry_of(folder), &i, &resume_at, &stored_path);) {
		char *path = must_format("%.*s", STR_ARG(stored_path));
		const struct tail_config *entry = tail_entry_for(config, path);

		if (entry ? tail_entry_is_in(entry, folder->dir) : !folder->dir)
			file_table_adopt(&folder->table, &resume_at, path);
		free(path);
	}
	folder->adopts_offsets = false;
	folder->must_configure = true;
}

static bool has_request(const struct folder *folder)
{
	return folder->wants_search || folder->wants_events || folder->must_configure ||
	       folder->context.client.wanted_keys.count;
}

bool folder_has_backlog(const struct folder *folder)
{
	return folder->is_closing || folder->has_work || folder->adopts_offsets ||
	       has_request(folder) || (folder->round.is_running && folder->round.is_backlog);
}

bool folder_is_hung(struct folder *folder)
{
	uint64_t now_ms = uv_now(folder->loop);
	const char *dir = folder->dir ? folder->dir : "the folder of an earlier pattern";

	if (folder->seen_call_count != folder->context.client.call_count) {
		folder->seen_call_count = folder->context.client.call_count;
		folder->seen_call_ms = now_ms;
	}

	bool is_hung =
		now_ms - folder->seen_call_ms >= WORKER_HUNG_MS && worker_is_hung(folder->worker);

	if (is_hung && !folder->is_hung)
		log_warning("%s does not answer; its logs are not read until it does", dir);
	else if (folder->is_hung && !is_hung)
		log_info("%s answers again", dir);
	return folder->is_hung = is_hung;
}

void folder_run(struct folder *folder)
{
	struct round *round = &folder->round;
	struct registry_client *client = &folder->context.client;
	bool is_full = intake_is_full(registry_of(folder)->intake);

	if (round->is_running || folder->is_closing ||
	    !(has_request(folder) || folder->wants_poll || (folder->has_work && !is_full)))
		return;
	*round = (struct round){
		.is_running = true,
		.is_backlog = has_request(folder),
		.configures = folder->must_configure,
		.searches = folder->wants_search || folder->must_configure ||
			    (folder->wants_poll && uv_now(folder->loop) >= folder->next_search_ms),
		.polls = folder->wants_poll,
		.reports_idle_logs = folder->owes_idle_logs,
		.wanted_keys = client->wanted_keys,
	};
	if (folder->next_config) {
		round->old_config = folder->config;
		folder->config = folder->next_config;
		folder->next_config = NULL;
	}
	client->wanted_keys = (struct map){ 0 };
	client->waits_for_file &= !round->searches;
	folder->wants_search = folder->wants_poll = folder->wants_events = false;
	folder->must_configure = false;
	folder->context.is_intake_full = is_full;
	worker_submit(folder->worker, &round->task, run_round, end_round);
}

void folder_configure(struct folder *folder, struct config *config)
{
	config_release(folder->next_config);
	folder->next_config = config_retain(config);
	folder->must_configure = folder->adopts_offsets = true;
}

struct folder *folder_new(uv_loop_t *loop, struct registry *registry, struct file_quotas *quotas,
			  const char *dir)
{
	struct folder *folder = must_alloc(sizeof(*folder));

	folder->loop = loop;
	folder->dir = dir ? must_strdup(dir) : NULL;
	folder->worker = worker_new(loop, "tail");
	folder->context = (struct file_context){
		.client.registry = registry,
		.state_dir = must_strdup(registry->intake->config->state_dir),
	};
	reclaimer_init(&folder->context.reclaimer, registry, folder->worker);
	list_init(&folder->link);
	file_table_init(&folder->table, &folder->context, quotas, dir != NULL);
	discovery_init(&folder->discovery, &folder->table, folder->dir);
	return folder;
}

static void close_files(struct task *task)
{
	struct folder *folder = CONTAINER_OF(task, struct folder, closing);

	file_table_free(&folder->table);
	discovery_close(&folder->discovery);
	symbol_tables_close_unused();
	log_writer_search_free();
}

static void free_folder(struct task *task)
{
	struct folder *folder = CONTAINER_OF(task, struct folder, closing);

	folder->on_closed(folder);
	config_release(folder->config);
	config_release(folder->next_config);
	map_free(&folder->context.client.wanted_keys);
	free(folder->context.state_dir);
	free(folder->context.chunk);
	free(folder->error);
	free(folder->dir);
	free(folder);
}

static void submit_closing(struct folder *folder)
{
	worker_submit(folder->worker, &folder->closing, close_files, free_folder);
	worker_close(folder->worker);
}

static void on_inotify_closed(uv_handle_t *handle)
{
	submit_closing(CONTAINER_OF(handle, struct folder, inotify));
}

void folder_close(struct folder *folder)
{
	if (folder->is_closing)
		return;
	folder->is_closing = true;
	reclaimer_close(&folder->context.reclaimer);
	if (has_inotify(folder))
		uv_close((uv_handle_t *)&folder->inotify, on_inotify_closed);
	else
		submit_closing(folder);
}
