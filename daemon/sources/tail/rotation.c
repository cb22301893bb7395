#include "daemon/sources/tail/rotation.h"

#include <ctype.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/sources/tail/log_copy.h"
#include "daemon/sources/tail/log_file.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* A write sets a file's time before its size. */
#define WRITE_SETTLES_NS (200 * NS_PER_MS)

/* A file that may be a copy. */
struct candidate {
	const char *path;
	int fd;
	const struct stat *status;
};

/* A copy's events go to its original's process, so another user's file is none. */
static uint64_t min_shared_bytes(const struct tailed_file *original, const struct candidate *copy)
{
	uid_t owner = copy->status->st_uid;

	if (owner && original->owner != TAIL_UNKNOWN_OWNER && owner != original->owner)
		return UINT64_MAX;
	/* A new log in the place of a deleted one may well repeat it. */
	if (original->is_unlinked && !strcmp(original->matched_path, copy->path))
		return (uint64_t)copy->status->st_size > original->resume_at.offset
			       ? LOG_COPY_CONVINCING_BYTES
			       : UINT64_MAX;
	return log_copy_min_bytes(original->matched_path, copy->path);
}

/* Uses only the hashes in the original's source offset, because its content may be gone. */
static bool is_copy_of(const struct tailed_file *original, const struct candidate *copy)
{
	uint64_t size = (uint64_t)copy->status->st_size;

	return MIN(size, original->resume_at.offset) >= min_shared_bytes(original, copy) &&
	       log_copy_fits(&original->resume_at, copy->fd, size);
}

/* The copy's own source offset only moves forward, unless the copy has been overwritten. */
static void continue_in_copy(struct tailed_file *file, const struct tailed_file *original,
			     const struct candidate *copy)
{
	struct tail_offset resume_at;

	log_copy_resume_offset(&original->resume_at, copy->fd, (uint64_t)copy->status->st_size,
			       &resume_at);
	if (resume_at.offset > file->resume_at.offset ||
	    !tailed_file_is_intact(file, copy->fd, copy->status))
		tailed_file_continue(file, original, &resume_at);
}

/* Returns how many bytes at the start of both are alike, or 0 if that is no sign of a copy. */
static uint64_t shared_bytes(const struct tailed_file *original, const struct candidate *content,
			     const struct candidate *copy)
{
	uint64_t shared = (uint64_t)MIN(copy->status->st_size, content->status->st_size);
	/* The original was renamed, and the candidate is the next log under its old name. */
	bool is_rotated = content->status->st_nlink &&
			  original->resume_at.inode != copy->status->st_ino &&
			  !strcmp(original->matched_path, copy->path);

	return !is_rotated && shared >= min_shared_bytes(original, copy) &&
			       log_copy_starts_alike(copy->fd, content->fd, shared)
		       ? shared
		       : 0;
}

/* Returns false while the original has yet to be read as far as the two are alike. */
static bool follow_original(struct file_table *table, struct tailed_file *file,
			    const struct candidate *copy, struct tailed_file *original)
{
	if (original == file || min_shared_bytes(original, copy) == UINT64_MAX)
		return true;

	struct stat status;
	bool opens = original->fd < 0 && original->state != FILE_ABSENT, may_read = true;
	int fd =
		opens ? log_file_open(&original->resume_at, original->path, &status) : original->fd;

	bool is_there = fd >= 0 && fstat(fd, &status) == 0;
	uint64_t shared =
		is_there ? shared_bytes(original,
					&(struct candidate){ original->path, fd, &status }, copy)
			 : 0;
	/* Checked last, so that a truncation during the comparison is seen. */
	bool is_intact =
		is_there && fstat(fd, &status) == 0 && tailed_file_is_intact(original, fd, &status);

	if (shared && (!is_intact || original->resume_at.offset < shared) &&
	    tailed_file_has_changed(original, &status)) {
		file_table_queue(table, original);
		may_read = false;
	} else if (is_intact ? shared : is_copy_of(original, copy)) {
		continue_in_copy(file, original, copy);
	}
	if (opens && fd >= 0)
		close(fd);
	return may_read;
}

/* Compares the file with each log whose stem its name starts with. Returns false if it must wait
 * until one of those has been read further. */
static bool follow_originals(struct file_table *table, struct tailed_file *file,
			     const struct stat *status)
{
	char *path = must_strdup(file->path);
	struct candidate copy = { path, file->fd, status };
	bool may_read = true;

	for (const char *end = path + strlen(path); may_read && end > basename(path); end--) {
		struct tailed_file *original =
			isalnum((unsigned char)*end)
				? NULL
				: file_table_find_stem(table, str_between(path, end));

		for (; original && may_read; original = original->next_of_stem)
			may_read = follow_original(table, file, &copy, original);
	}
	free(path);
	return may_read;
}

struct copy_search {
	struct file_table *table;
	struct tailed_file *log;
	const struct stat *status; /* of the log */
	char *dir;
	bool found;
	int64_t fitting_copy_ns; /* when the latest copy that fits the source offset was written */
};

/* Lines that were written and truncated between two checks were never read, so no hash identifies
 * their copy. It is recognised by its numbered name and its time. */
static bool is_copy_of_unread(const struct copy_search *search, const struct candidate *copy)
{
	const struct tailed_file *log = search->log;
	int64_t written_ns = timespec_ns(copy->status->st_mtim);
	int64_t since_ns = log->checked_change_ns || !log->was_copied ? log->checked_change_ns
								      : file_birth_ns(log->fd);
	const struct tailed_file *known = file_table_find(search->table, copy->status);
	bool has_read = log->resume_at.offset && !log->is_truncated;

	return since_ns && written_ns >= since_ns + has_read &&
	       (!has_read || log->checked_change_ns) &&
	       (!search->status->st_size || written_ns <= timespec_ns(search->status->st_ctim)) &&
	       (!known || log->has_unread || tailed_file_has_changed(known, copy->status)) &&
	       log_unnumbered_len(copy->path) == strlen(log->matched_path) &&
	       min_shared_bytes(log, copy) == 1 && log_copy_is_readable(copy->fd);
}

static bool pass_to(struct file_table *table, struct tailed_file *log, const struct candidate *copy,
		    bool from_offset)
{
	struct tailed_file *file = file_table_find(table, copy->status);

	if (!file || file->state == FILE_ABSENT)
		file = file_table_see(table, log->config, copy->path, log->matched_path,
				      copy->status);
	if (!file)
		return false;
	if (from_offset) {
		continue_in_copy(file, log, copy);
		tailed_file_leave_rest_to_copy(log);
	}
	file_table_queue(table, file);
	return true;
}

static void try_path(struct copy_search *search, const char *path)
{
	struct tailed_file *log = search->log;
	struct stat status;

	if (log_copy_min_bytes(log->matched_path, path) == UINT64_MAX || lstat(path, &status) < 0 ||
	    !S_ISREG(status.st_mode) || file_table_find(search->table, &status) == log)
		return;

	struct candidate copy = { path, open(path, TAIL_OPEN_FLAGS), &status };

	if (copy.fd < 0)
		return;
	/* The source offset of a truncated log has been passed on already. */
	if (is_copy_of(log, &copy)) {
		search->found |= !log->is_truncated && pass_to(search->table, log, &copy, true);
		search->fitting_copy_ns = MAX(search->fitting_copy_ns, timespec_ns(status.st_mtim));
	} else if (search->status && is_copy_of_unread(search, &copy)) {
		search->found |= pass_to(search->table, log, &copy, false);
	}
	close(copy.fd);
}

static void try_name(void *context, const char *name)
{
	struct copy_search *search = context;
	char *path = must_format("%s%s", search->dir, name);

	try_path(search, path);
	free(path);
}

static bool pass_to_copies(struct file_table *table, struct tailed_file *log,
			   const struct stat *status)
{
	struct copy_search search = { .table = table,
				      .log = log,
				      .status = status,
				      .dir = log_file_directory(log->matched_path) };

	file_list(search.dir, "*", try_name, &search);
	/* While we were stopped it may have been truncated again, and those copies are newer. */
	if (!log->checked_change_ns && search.fitting_copy_ns) {
		log->checked_change_ns = search.fitting_copy_ns;
		file_list(search.dir, "*", try_name, &search);
	}
	free(search.dir);
	return search.found;
}

/* A log that was empty may have been written, copied and truncated unseen. Listing the directory
 * for each such log would cost too much, so only NAME.1 is tried unless inotify has reported a
 * copy. */
static bool pass_to_new_copy(struct file_table *table, struct tailed_file *log,
			     const struct stat *status)
{
	if (log->was_copied)
		return pass_to_copies(table, log, status);

	struct copy_search search = { .table = table, .log = log, .status = status };
	char *path = must_format("%s.1", log->matched_path);

	try_path(&search, path);
	free(path);
	return search.found;
}

bool rotation_pass_to_replacement(struct file_table *table, struct tailed_file *file)
{
	struct copy_search search = { .table = table, .log = file };

	try_path(&search, file->matched_path);
	return search.found;
}

static void see_truncation(struct file_table *table, struct tailed_file *log,
			   const struct stat *status)
{
	if (pass_to_copies(table, log, status))
		log->has_unread = false;
	/* What is unread in a log that has not shrunk may be its new content. */
	else if (log->has_unread && status->st_size < log->largest_size)
		file_table_report_loss(table, log, "truncated");
	else if (!log->is_finished && !(log->resume_at.flags & TAIL_REFUSED) && log->matched &&
		 !log_unnumbered_len(log->path))
		log_limited(
			&table->log,
			"%s was truncated and has no copy beside it; lines written just before that may be lost",
			log->path);
}

/* Returns false if it is too early to tell. */
static bool check_truncation(struct file_table *table, struct tailed_file *file,
			     struct stat *status)
{
	bool was_empty = file->is_truncated || (!file->resume_at.offset && file->seen_size <= 0);

	if (!file->is_truncated && !tailed_file_is_intact(file, file->fd, status)) {
		/* `status` may be older than the truncation. */
		fstat(file->fd, status);
		see_truncation(table, file, status);
		file->is_truncated = true;
	} else if (was_empty && pass_to_new_copy(table, file, status)) {
		file->has_unread = false;
	} else if (was_empty && !status->st_size &&
		   (file->has_unread ||
		    (!file->seen_size && timespec_ns(status->st_mtim) > file->seen_change_ns))) {
		if (!file->has_unread && llabs(clock_ns(CLOCK_REALTIME) -
					       timespec_ns(status->st_mtim)) < WRITE_SETTLES_NS)
			return false;
		see_truncation(table, file, status);
	}
	file->checked_change_ns = timespec_ns(status->st_ctim);
	return true;
}

bool rotation_follow(struct file_table *table, struct tailed_file *file, struct stat *status)
{
	if (!check_truncation(table, file, status))
		return false;
	if (file->is_truncated)
		tailed_file_follow_truncation(file, status);
	tailed_file_see(file, status);
	return !status->st_size || !tailed_file_may_be_copy(file) ||
	       follow_originals(table, file, status);
}
