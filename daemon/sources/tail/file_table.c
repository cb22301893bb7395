#include "daemon/sources/tail/file_table.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/sources/tail/idle_logs.h"
#include "daemon/sources/tail/log_copy.h"
#include "daemon/sources/tail/log_file.h"
#include "lib/base/hash.h"

/* Waking a new file searches for its writer, which is slow, so only a few are woken at a time. */
#define WAKES_AT_ONCE 4

static struct registry *registry_of(const struct file_table *table)
{
	return table->context->client.registry;
}

static struct tailed_file *file_in(const struct map *map, uint64_t key)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): a map's values are integers
	return (struct tailed_file *)(uintptr_t)map_get(map, key);
}

size_t file_table_awake_count(const struct file_table *table)
{
	return table->counts[FILE_READY] + table->counts[FILE_POLLED];
}

static size_t open_count(const struct file_table *table)
{
	return file_table_awake_count(table) + table->counts[FILE_QUEUED_OPEN] +
	       table->counts[FILE_IDLE_OPEN];
}

size_t file_table_count(const struct file_table *table)
{
	return open_count(table) + table->counts[FILE_QUEUED] + table->counts[FILE_IDLE];
}

bool file_table_has_work(const struct file_table *table)
{
	return table->counts[FILE_READY] || table->counts[FILE_QUEUED_OPEN] ||
	       table->counts[FILE_QUEUED];
}

void file_table_update_quotas(struct file_table *table)
{
	quota_set_used(&table->file_share, file_table_count(table), table->has_patterns);
	quota_set_used(&table->open_share, open_count(table), table->has_patterns);
	quota_set_used(&table->awake_share, file_table_awake_count(table), table->has_patterns);
}

struct tailed_file *file_table_first(const struct file_table *table, enum file_state state)
{
	return table->counts[state]
		       ? CONTAINER_OF(table->files[state].next, struct tailed_file, link)
		       : NULL;
}

struct tailed_file *file_table_find_key(const struct file_table *table, uint64_t key)
{
	return file_in(&table->file_of_key, key);
}

struct tailed_file *file_table_find(const struct file_table *table, const struct stat *status)
{
	return file_table_find_key(table, tail_offset_key(status->st_dev, status->st_ino));
}

struct tailed_file *file_table_find_stem(const struct file_table *table, struct str stem)
{
	return file_in(&table->files_of_stem, hash_str(stem, 0));
}

struct tailed_file *file_table_find_path(const struct file_table *table, const char *path)
{
	struct tailed_file *file = file_table_find_stem(table, log_stem(path));

	while (file && (file->state == FILE_ABSENT || strcmp(file->path, path) != 0))
		file = file->next_of_stem;
	return file;
}

static void link_stem(struct file_table *table, struct tailed_file *file)
{
	struct str stem = log_stem(file->matched_path);

	file->next_of_stem = file_table_find_stem(table, stem);
	map_set(&table->files_of_stem, hash_str(stem, 0), (uintptr_t)file);
}

static void unlink_stem(struct file_table *table, struct tailed_file *file)
{
	struct str stem = log_stem(file->matched_path);
	struct tailed_file *first = file_table_find_stem(table, stem), **link = &first;

	while (*link != file)
		link = &(*link)->next_of_stem;
	*link = file->next_of_stem;
	if (first)
		map_set(&table->files_of_stem, hash_str(stem, 0), (uintptr_t)first);
	else
		map_remove(&table->files_of_stem, hash_str(stem, 0));
}

static void rename_file(struct file_table *table, struct tailed_file *file, const char *path,
			const char *matched_path)
{
	if (!strcmp(path, file->path) && !strcmp(matched_path, file->matched_path))
		return;
	unlink_stem(table, file);
	tailed_file_rename(file, path, matched_path);
	link_stem(table, file);
}

/* For a file that has been claimed. */
static void add(struct file_table *table, struct tailed_file *file)
{
	file->state = FILE_ABSENT;
	table->counts[FILE_ABSENT]++;
	list_append(&table->files[FILE_ABSENT], &file->link);
	map_set(&table->file_of_key, tailed_file_key(file), (uintptr_t)file);
	link_stem(table, file);
}

void file_table_forget_key(struct file_table *table, struct tailed_file *file)
{
	if (file->is_forgotten)
		return;
	map_remove(&table->file_of_key, tailed_file_key(file));
	tailed_file_forget_offset(file);
	file->is_forgotten = true;
}

static void unlink_and_free(struct file_table *table, struct tailed_file *file)
{
	unlink_stem(table, file);
	list_remove(&file->link);
	table->counts[file->state]--;
	tailed_file_free(file);
	file_table_update_quotas(table);
}

void file_table_remove(struct file_table *table, struct tailed_file *file)
{
	file_table_forget_key(table, file);
	unlink_and_free(table, file);
}

void file_table_release(struct file_table *table, struct tailed_file *file)
{
	if (!file->is_forgotten) {
		map_remove(&table->file_of_key, tailed_file_key(file));
		registry_release(&file->claim, tailed_file_key(file), false);
	}
	unlink_and_free(table, file);
}

void file_table_adopt(struct file_table *table, const struct tail_offset *resume_at,
		      const char *path)
{
	struct tailed_file *file = tailed_file_new(table->context, resume_at, str_of(path));

	registry_claim_on_loop(&file->claim, tailed_file_key(file));
	add(table, file);
}

void file_table_init(struct file_table *table, struct file_context *context,
		     struct file_quotas *quotas, bool has_patterns)
{
	*table = (struct file_table){ .context = context,
				      .file_share.quota = &quotas->files,
				      .open_share.quota = &quotas->open,
				      .awake_share.quota = &quotas->awake,
				      .has_patterns = has_patterns };
	for (enum file_state state = 0; state < FILE_STATE_COUNT; state++)
		list_init(&table->files[state]);
}

void file_table_free(struct file_table *table)
{
	table->has_patterns = false;
	for (enum file_state state = 0; state < FILE_STATE_COUNT; state++)
		EACH_IN_LIST(file, &table->files[state], struct tailed_file, link)
			file_table_release(table, file);
	file_table_update_quotas(table);
	map_free(&table->file_of_key);
	map_free(&table->files_of_stem);
}

/* Without its descriptor, a file can only be found by its path. */
static void update_path(struct file_table *table, struct tailed_file *file)
{
	struct stat status;

	if (lstat(file->path, &status) == 0 && log_file_is(&file->resume_at, &status))
		return;

	char *path = log_file_path(file->fd);

	if (path)
		rename_file(table, file, path, file->matched_path);
	file->matched = false;
	free(path);
}

void file_table_move(struct file_table *table, struct tailed_file *file, enum file_state state)
{
	bool closes = state == FILE_QUEUED || state == FILE_IDLE || state == FILE_ABSENT;

	if (closes && file->fd >= 0) {
		update_path(table, file);
		tailed_file_close(file);
	} else if (state != FILE_READY && state != FILE_POLLED) {
		tailed_file_sleep(file);
	}
	table->counts[file->state]--;
	table->counts[state]++;
	file->state = state;
	list_append(&table->files[state], &file->link);
	file_table_update_quotas(table);
}

void file_table_forget(struct file_table *table, struct tailed_file *file)
{
	file_table_move(table, file, FILE_ABSENT);
	file_table_forget_key(table, file);
	file->search = table->search;
}

int file_table_change_device(struct file_table *table, struct tailed_file *file,
			     const struct stat *status)
{
	struct tailed_file *holder = file_table_find(table, status);

	if (holder == file)
		return 0;
	if (holder && holder->state != FILE_ABSENT)
		return -EBUSY;
	/* Two disks have swapped device numbers. */
	if (holder)
		file_table_forget_key(table, holder);

	struct buffer stored = { 0 };
	int err = registry_claim(&file->claim, tail_offset_key(status->st_dev, status->st_ino),
				 true, &stored);

	buffer_free(&stored);
	if (err)
		return err;
	if (!file->is_forgotten)
		map_remove(&table->file_of_key, tailed_file_key(file));
	tailed_file_change_device(file, status->st_dev);
	file->is_forgotten = false;
	map_set(&table->file_of_key, tailed_file_key(file), (uintptr_t)file);
	return 0;
}

void file_table_report_loss(struct file_table *table, struct tailed_file *file, const char *fate)
{
	log_limited(&table->log, "%s was %s before all of it was read; the rest is lost",
		    file->path, fate);
	tailed_file_count_loss(file);
	file->has_unread = false;
}

/* Closes the file that has been idle longest. If that has changed meanwhile, it is queued
 * instead. */
static bool free_descriptor(struct file_table *table)
{
	while (!quota_room(&table->open_share)) {
		struct tailed_file *file = file_table_first(table, FILE_IDLE_OPEN);
		struct stat status;

		if (!file && !(file = file_table_first(table, FILE_POLLED)))
			return false;
		if (fstat(file->fd, &status) == 0 && !tailed_file_see(file, &status))
			file_table_move(table, file, FILE_IDLE);
		else
			file_table_move(table, file, file->awake ? FILE_READY : FILE_QUEUED_OPEN);
	}
	return true;
}

/* A file that cannot be opened is queued again by the next search that finds it. */
static void open_queued(struct file_table *table)
{
	struct stat status;

	while (table->counts[FILE_QUEUED] && free_descriptor(table)) {
		struct tailed_file *file = file_table_first(table, FILE_QUEUED);
		int fd = log_file_open(&file->resume_at, file->path, &status);

		if (fd < 0 && fd != -ENOENT && fd != file->reported_error)
			log_limited(&table->log, "cannot read %s: %s", file->path, strerror(-fd));
		file->reported_error = MIN(fd, 0);
		file->fd = MAX(fd, -1);
		file_table_move(table, file, fd < 0 ? FILE_IDLE : FILE_QUEUED_OPEN);
	}
}

void file_table_queue(struct file_table *table, struct tailed_file *file)
{
	if (file->state == FILE_POLLED)
		file_table_move(table, file, FILE_READY);
	else if (file->state == FILE_IDLE_OPEN)
		file_table_move(table, file, FILE_QUEUED_OPEN);
	else if (file->state == FILE_IDLE)
		file_table_move(table, file, FILE_QUEUED);
	open_queued(table);
}

static bool free_reader(struct file_table *table)
{
	struct tailed_file *file = file_table_first(table, FILE_POLLED);
	struct stat status;

	if (quota_room(&table->awake_share))
		return true;
	if (file)
		file_table_move(table, file,
				fstat(file->fd, &status) == 0 && !tailed_file_see(file, &status)
					? FILE_IDLE_OPEN
					: FILE_QUEUED_OPEN);
	return file;
}

void file_table_admit(struct file_table *table)
{
	open_queued(table);
	for (int i = 0; i < WAKES_AT_ONCE && table->counts[FILE_QUEUED_OPEN] && free_reader(table);
	     i++) {
		struct tailed_file *file = file_table_first(table, FILE_QUEUED_OPEN);

		tailed_file_wake(file);
		file_table_move(table, file, FILE_READY);
	}
}

/* Moves a file from the table to the idle logs. A log that may have been punched out stays, because
 * it needs every field of its source offset to continue. */
static bool retire(struct file_table *table, struct tailed_file *file)
{
	struct idle_log log = { .offset = file->resume_at.offset,
				.before_hash = file->resume_at.before_hash };
	struct stat status;

	if (file->has_unread || (file->config->owned && log.offset >= TAIL_PUNCH_EVERY_BYTES) ||
	    lstat(file->path, &status) < 0 || !log_file_is(&file->resume_at, &status) ||
	    tailed_file_has_changed(file, &status) || !(log.key = idle_log_key(file->path)))
		return false;
	log.change = idle_log_change(&status);
	if (idle_logs_add(registry_of(table), &log) < 0) {
		table->idle_logs_full = true;
		return false;
	}
	file_table_remove(table, file);
	return true;
}

/* This looks at every file, so after a failure it is not tried again until the next search. */
static bool make_room(struct file_table *table)
{
	static const enum file_state idlest_first[] = { FILE_IDLE, FILE_IDLE_OPEN, FILE_POLLED };

	if (quota_room(&table->file_share))
		return true;
	for (size_t i = 0; i < COUNT_OF(idlest_first) && !table->has_refused; i++)
		EACH_IN_LIST(file, &table->files[idlest_first[i]], struct tailed_file, link)
			if (retire(table, file))
				return true;
	table->has_refused = true;
	return false;
}

static void resume_idle_log(struct tailed_file *file, const struct idle_log *log)
{
	struct tail_offset resume_at = file->resume_at;
	struct stat status;
	int fd = log_file_open(&resume_at, file->path, &status);

	if (fd >= 0 && (uint64_t)status.st_size >= log->offset &&
	    tail_hash_before(fd, log->offset) == log->before_hash) {
		resume_at.offset = log->offset;
		resume_at.before_hash = log->before_hash;
		tail_offset_hash_head(&resume_at, fd);
		tailed_file_resume(file, &resume_at);
	}
	if (fd >= 0) {
		idle_logs_remove(file->context->client.registry, log->key);
		close(fd);
	}
}

/* Whether the search's copy of the idle logs shows that the file needs no entry. */
static bool is_still_idle(struct file_table *table, uint64_t key, const struct stat *status)
{
	struct idle_search *search = table->idle_search;
	struct idle_log log;

	if (!search)
		return false;
	if (!search->has_copy)
		idle_logs_copy(registry_of(table), &search->copy);
	search->has_copy = true;
	if (!idle_logs_find_in(&search->copy, key, &log))
		return false;
	if (search->notes_seen)
		map_set(&search->seen, key, 1);
	return log.change == idle_log_change(status);
}

/* Adds the file as absent, with the source offset that another worker may have stored. */
static struct tailed_file *claim_file(struct file_table *table, const char *path, bool is_matched,
				      const struct stat *status)
{
	struct tail_offset resume_at = { .device = status->st_dev, .inode = status->st_ino };
	struct tailed_file *file = tailed_file_new(table->context, &resume_at, str_of(path));
	struct buffer stored = { 0 };
	struct str stored_path;

	if (registry_claim(&file->claim, tailed_file_key(file), is_matched, &stored) < 0) {
		tailed_file_free(file);
		return NULL;
	}
	if (tail_offset_decode(buffer_str(&stored), &resume_at, &stored_path) &&
	    (str_is(stored_path, path) || tail_offset_matches_path(&resume_at, path)))
		file->resume_at = resume_at;
	if (stored.len)
		registry_store(&file->claim, &file->resume_at, path);
	buffer_free(&stored);
	add(table, file);
	return file;
}

static struct tailed_file *add_found(struct file_table *table, const char *path, bool is_matched,
				     const struct stat *status)
{
	uint64_t idle_key = idle_log_key(path);
	struct idle_log log;

	if (is_still_idle(table, idle_key, status) ||
	    (table->has_refused && !quota_room(&table->file_share)))
		return NULL;

	bool was_idle = idle_logs_find(registry_of(table), idle_key, &log);

	if ((was_idle && log.change == idle_log_change(status)) || !make_room(table))
		return NULL;

	struct tailed_file *file = claim_file(table, path, is_matched, status);

	if (file && was_idle)
		resume_idle_log(file, &log);
	return file;
}

struct tailed_file *file_table_see(struct file_table *table, const struct tail_config *config,
				   const char *path, const char *matched_path,
				   const struct stat *status)
{
	struct tailed_file *file = file_table_find(table, status);

	/* Another file has its inode now. */
	if (file && file->state == FILE_ABSENT && strcmp(path, file->path) != 0 &&
	    !tail_offset_matches_path(&file->resume_at, path)) {
		file_table_forget(table, file);
		file = NULL;
	}
	if (!file && !(file = add_found(table, path, !strcmp(path, matched_path), status)))
		return NULL;
	if (file->state == FILE_ABSENT)
		file_table_move(table, file, FILE_IDLE);
	file->config = config;
	file->matched = !strcmp(path, matched_path);
	rename_file(table, file, path, matched_path);
	if (tailed_file_see(file, status))
		file_table_queue(table, file);
	return file;
}
