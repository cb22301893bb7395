#include "daemon/sources/tail/discovery.h"

#include "daemon/sources/tail/idle_logs.h"
#include "daemon/sources/tail/log_copy.h"
#include "daemon/sources/tail/log_file.h"
#include "daemon/sources/tail/rotation.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/scan/finished_files.h"

const struct tail_config *tail_entry_for(const struct config *config, const char *path)
{
	for (size_t i = 0; i < config->tail_count; i++)
		if (log_pattern_matches(config->tails[i].pattern, path))
			return output_is_ours(path) ? NULL : &config->tails[i];
	return NULL;
}

bool tail_entry_is_in(const struct tail_config *entry, const char *dir)
{
	char *own = log_pattern_directory(entry->pattern);
	bool is_in = dir && !strcmp(own, dir);

	free(own);
	return is_in;
}

static const struct tail_config *own_entry_for(const struct discovery *discovery, const char *path)
{
	const struct tail_config *entry = tail_entry_for(discovery->config, path);

	return entry && tail_entry_is_in(entry, discovery->dir) ? entry : NULL;
}

static bool is_another_folders(const struct discovery *discovery, const char *path)
{
	const struct tail_config *entry = tail_entry_for(discovery->config, path);

	return entry && !tail_entry_is_in(entry, discovery->dir);
}

static void see_path(struct file_table *table, const struct tail_config *entry, const char *path,
		     const char *matched_path)
{
	struct stat status;

	if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
		file_table_see(table, entry, path, matched_path, &status);
}

/* For a file without a descriptor. */
static void lose(struct file_table *table, struct tailed_file *file)
{
	bool has_unread = file->has_unread;

	/* Make it absent first, so that the table does not evict it to make room for its
	 * replacement. */
	file_table_move(table, file, FILE_ABSENT);
	if (!rotation_pass_to_replacement(table, file) && has_unread)
		file_table_report_loss(table, file, "deleted or moved away");
}

static void see_deleted(struct discovery *discovery, const struct tail_config *entry,
			const char *path)
{
	struct file_table *table = discovery->table;
	struct tailed_file *file = file_table_find_path(table, path);
	uint64_t key = hash_str(str_of(path), 0);
	struct stat status;

	if (map_get(&discovery->missed, key)) {
		struct tailed_file *unseen =
			tailed_file_new(table->context, &(struct tail_offset){ 0 }, str_of(path));

		unseen->config = entry;
		file_table_report_loss(table, unseen, "deleted");
		tailed_file_free(unseen);
		map_remove(&discovery->missed, key);
	}
	if (file && file->fd >= 0) {
		file->is_unlinked = fstat(file->fd, &status) == 0 && !status.st_nlink;
		file_table_queue(table, file);
	} else if (file && (lstat(path, &status) < 0 || !log_file_is(&file->resume_at, &status))) {
		file->is_unlinked = true;
		lose(table, file);
		file_table_forget(table, file);
	}
}

static void note_possible_copy(struct file_table *table, const char *path)
{
	size_t len = log_unnumbered_len(path);

	if (!len)
		return;

	char *log_path = must_format("%.*s", (int)len, path);
	struct tailed_file *log = file_table_find_path(table, log_path);

	if (log) {
		log->was_copied = true;
		file_table_queue(table, log);
	}
	free(log_path);
}

static void on_event(struct log_finder *finder, enum log_event event, const char *path)
{
	struct discovery *discovery = CONTAINER_OF(finder, struct discovery, finder);
	struct file_table *table = discovery->table;
	const struct tail_config *entry = own_entry_for(discovery, path);
	struct stat status;

	if (event == LOG_WRITTEN)
		note_possible_copy(table, path);
	if (!entry)
		return;
	if (event == LOG_DELETED) {
		see_deleted(discovery, entry, path);
		return;
	}
	if (lstat(path, &status) == 0) {
		if (S_ISREG(status.st_mode))
			file_table_see(table, entry, path, path, &status);
		return;
	}

	struct tailed_file *file = file_table_find_path(table, path);

	if (file) {
		file->has_unread |= file->fd < 0 && event == LOG_WRITTEN;
		file_table_queue(table, file);
	} else if (event == LOG_CREATED) {
		map_set(&discovery->missed, hash_str(str_of(path), 0), 1);
	}
}

/* A log that is renamed so that no pattern matches is still read, but is never punched out or
 * deleted. */
static void on_rename(struct log_finder *finder, const char *from, const char *to)
{
	struct discovery *discovery = CONTAINER_OF(finder, struct discovery, finder);
	struct file_table *table = discovery->table;
	const struct tail_config *entry = own_entry_for(discovery, to);

	map_remove(&discovery->missed, hash_str(str_of(from), 0));
	if (entry)
		see_path(table, entry, to, to);
	else if ((entry = own_entry_for(discovery, from)))
		see_path(table, entry, to, from);
}

static void on_error(struct log_finder *finder, const char *path, int error)
{
	struct discovery *discovery = CONTAINER_OF(finder, struct discovery, finder);

	free(discovery->error);
	discovery->error = must_format("cannot look for logs in %s: %s", path, strerror(-error));
	log_limited(&discovery->table->log, "%s", discovery->error);
}

bool discovery_read_events(struct discovery *discovery)
{
	return log_finder_read_events(&discovery->finder);
}

struct pattern_search {
	struct discovery *discovery;
	const struct tail_config *entry;
};

static void see_match(void *context, const char *path, const struct stat *status)
{
	const struct pattern_search *search = context;
	struct file_table *table = search->discovery->table;
	struct tailed_file *file = file_table_find(table, status);

	search->discovery->matched_count++;
	if (output_is_ours(path) ||
	    (file && file->state != FILE_ABSENT && file->search == table->search) ||
	    (search->entry != search->discovery->config->tails &&
	     is_another_folders(search->discovery, path)))
		return;
	file = file_table_see(table, search->entry, path, path, status);
	if (!file)
		return;
	file->search = table->search;
	/* An owned log lost its reader while its writer was alive. It needs a turn to be
	 * deleted. */
	if (file->config->owned && !file->is_dormant && !file->awake &&
	    table->counts[FILE_QUEUED_OPEN] < quota_room(&table->awake_share) &&
	    (file->fd >= 0 || quota_room(&table->open_share) || table->counts[FILE_IDLE_OPEN]))
		file_table_queue(table, file);
}

/* For a file without a descriptor. Returns whether it is still somewhere. */
static bool relocate(struct file_table *table, struct tailed_file *file, struct inode_index *index)
{
	struct stat status;
	char *path = log_file_locate(index, &file->resume_at, file->path, &status);
	bool found = path && (!file->config || file_table_change_device(table, file, &status) == 0);

	if (found && file->config) {
		char *matched_path = must_strdup(file->matched_path);

		file_table_see(table, file->config, path, matched_path, &status);
		free(matched_path);
	}
	free(path);
	return found;
}

/* An absent file keeps its source offset until it is known to be gone: its disk may be mounted
 * later, or a pattern may match it again. */
static void look_for_absent(struct file_table *table, struct inode_index *index)
{
	bool has_queue = file_table_has_work(table);

	/* Each file moves to the end of the list or leaves it, and others may be added
	 * meanwhile. */
	for (size_t left = table->counts[FILE_ABSENT]; left && table->counts[FILE_ABSENT]; left--) {
		struct tailed_file *file = file_table_first(table, FILE_ABSENT);
		bool is_deleted = file->is_forgotten && file->search;

		file_table_move(table, file, FILE_ABSENT);
		if (is_deleted) {
			if (file->search + 1 < table->search && !has_queue)
				file_table_remove(table, file);
		} else if (!relocate(table, file, index) &&
			   ((file->config && rotation_pass_to_replacement(table, file)) ||
			    !file->resume_at.offset ||
			    log_file_is_gone(index, &file->resume_at, file->path))) {
			file_table_forget(table, file);
		}
	}
	/* Over the limit, files without a stored source offset are removed first. */
	EACH_IN_LIST(file, &table->files[FILE_ABSENT], struct tailed_file, link)
		if (file->is_forgotten && table->counts[FILE_ABSENT] > TAIL_MAX_FILES)
			file_table_remove(table, file);
	while (table->counts[FILE_ABSENT] > TAIL_MAX_FILES)
		file_table_remove(table, file_table_first(table, FILE_ABSENT));
}

/* A file that the search did not find is still read, under its new name if it has one. */
static void follow_unmatched(struct file_table *table, struct tailed_file *file,
			     struct inode_index *index)
{
	struct stat status;

	file->matched = false;
	if (file->fd < 0) {
		if (!relocate(table, file, index))
			lose(table, file);
	} else if (fstat(file->fd, &status) < 0 || tailed_file_see(file, &status)) {
		file_table_queue(table, file);
	}
}

static void follow_all_unmatched(struct file_table *table, struct inode_index *index)
{
	struct buffer keys = { 0 };

	/* Following one can move or remove others. */
	for (enum file_state state = 0; state < FILE_ABSENT; state++)
		EACH_IN_LIST(file, &table->files[state], struct tailed_file, link)
			if (file->search != table->search)
				buffer_append(&keys, &(uint64_t){ tailed_file_key(file) },
					      sizeof(uint64_t));
	for (size_t at = 0; at < keys.len; at += sizeof(uint64_t)) {
		struct tailed_file *file = file_table_find_key(table, load_u64(keys.data + at));

		if (file && file->state != FILE_ABSENT)
			follow_unmatched(table, file, index);
	}
	buffer_free(&keys);
}

void discovery_search(struct discovery *discovery, bool reports_idle_logs)
{
	struct file_table *table = discovery->table;
	const struct config *config = discovery->config;
	struct inode_index index = { 0 };
	struct idle_search idle = { .notes_seen = reports_idle_logs };

	discovery_read_events(discovery);
	map_free(&discovery->missed);
	table->search++;
	table->has_refused = table->idle_logs_full = false;
	table->idle_search = &idle;
	discovery->matched_count = 0;

	look_for_absent(table, &index);
	inode_index_free(&index);
	log_finder_begin_search(&discovery->finder);
	for (size_t i = 0; i < config->tail_count; i++)
		if (tail_entry_is_in(&config->tails[i], discovery->dir))
			log_finder_search(&discovery->finder, config->tails[i].pattern, see_match,
					  &(struct pattern_search){ discovery, &config->tails[i] });
	if (!discovery->finder.failed_now.count) {
		free(discovery->error);
		discovery->error = NULL;
	}
	if (reports_idle_logs)
		idle_logs_keep(table->context->client.registry, &idle.seen);
	table->idle_search = NULL;
	source_offsets_free(&idle.copy);
	map_free(&idle.seen);
	if (reports_idle_logs && table->has_refused && table->idle_logs_full)
		log_limited(&table->log, "not tailing new logs: %zu files match; remove old ones",
			    discovery->matched_count);

	/* Read the events while the files just found are still in the table. Later, the event of
	 * their creation would be taken for a lost log. */
	discovery_read_events(discovery);
	follow_all_unmatched(table, &index);
	inode_index_free(&index);
}

/* A file that no pattern matches any more keeps its source offset, in case one does again. */
bool discovery_configure(struct discovery *discovery, const struct config *config)
{
	struct file_table *table = discovery->table;
	bool has_released = false;

	if (discovery->dir && !discovery->config)
		log_finder_init(&discovery->finder);
	discovery->config = config;
	for (enum file_state state = 0; state < FILE_STATE_COUNT; state++) {
		EACH_IN_LIST(file, &table->files[state], struct tailed_file, link) {
			file->config = own_entry_for(discovery, file->matched_path);
			if (!file->config && is_another_folders(discovery, file->matched_path)) {
				file_table_release(table, file);
				has_released = true;
			} else if (!file->config && state != FILE_ABSENT) {
				file_table_move(table, file, FILE_ABSENT);
			}
		}
	}
	return has_released;
}

static void release_unless_matched(struct file_table *table, struct tailed_file *file)
{
	struct inode_index index = { 0 };
	struct stat status;
	char *path = log_file_locate(&index, &file->resume_at, file->path, &status);
	bool is_there = path && log_file_is(&file->resume_at, &status);

	/* Two disks have swapped device numbers. The next search stores the new one. */
	if (path && !is_there && file->state == FILE_ABSENT)
		file_table_forget_key(table, file);
	else if (!is_there || !file->config || strcmp(path, file->matched_path) != 0)
		file_table_release(table, file);
	free(path);
	inode_index_free(&index);
}

void discovery_release_wanted(struct discovery *discovery, const struct map *keys)
{
	for (size_t i = 0; i < keys->capacity; i++) {
		struct tailed_file *file =
			keys->slots[i].value
				? file_table_find_key(discovery->table, keys->slots[i].key)
				: NULL;

		if (file)
			release_unless_matched(discovery->table, file);
	}
}

void discovery_init(struct discovery *discovery, struct file_table *table, const char *dir)
{
	*discovery = (struct discovery){
		.table = table,
		.dir = dir,
		.finder = { .inotify_fd = -1,
			    .on_event = on_event,
			    .on_rename = on_rename,
			    .on_error = on_error },
	};
}

void discovery_close(struct discovery *discovery)
{
	log_finder_close(&discovery->finder);
	map_free(&discovery->missed);
	free(discovery->error);
}
