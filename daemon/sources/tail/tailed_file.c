#include "daemon/sources/tail/tailed_file.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/sources/cgroup.h"
#include "daemon/sources/tail/log_stream.h"
#include "daemon/sources/tail/saved_reader.h"
#include "daemon/sources/tail/tail_clock.h"
#include "daemon/sources/tail/tail_sender.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"
#include "lib/read/readers.h"

#define WRITER_SEARCH_NS NS_PER_MINUTE
#define WRITER_CHECK_NS (2 * NS_PER_SECOND)
/* A file whose writer is not known is dormant after this long without a change. */
#define DORMANT_AFTER_NS (10 * NS_PER_MINUTE)

struct awake_file {
	struct log_stream log;
	bool writer_gone;
	bool has_sender; /* the sender was identified when the file had content */
	/* Ahead of the source offset by the unfinished event, or behind it while replaying. */
	uint64_t read_offset;
	uint64_t read_hash; /* of the bytes before that */
	uint64_t punched_offset;
	int64_t clock_size, clock_change_ns; /* of the file, when its clock was last worked out */
	int64_t next_writer_check_ns, next_writer_search_ns;
};

struct tailed_file *tailed_file_new(struct file_context *context,
				    const struct tail_offset *resume_at, struct str path)
{
	struct tailed_file *file = must_alloc(sizeof(*file));

	*file = (struct tailed_file){ .context = context,
				      .claim.client = &context->client,
				      .path = must_format("%.*s", STR_ARG(path)),
				      .matched_path = must_format("%.*s", STR_ARG(path)),
				      .resume_at = *resume_at,
				      .fd = -1,
				      .owner = TAIL_UNKNOWN_OWNER,
				      .seen_size = -1 };
	list_init(&file->link);
	return file;
}

static struct registry *registry_of(const struct tailed_file *file)
{
	return file->context->client.registry;
}

static struct chunk *chunk_of(const struct tailed_file *file)
{
	if (!file->context->chunk)
		file->context->chunk = must_alloc(sizeof(struct chunk));
	return file->context->chunk;
}

static void store_offset(struct tailed_file *file)
{
	registry_store(&file->claim, &file->resume_at, file->matched_path);
}

void tailed_file_forget_offset(struct tailed_file *file)
{
	registry_release(&file->claim, tailed_file_key(file), true);
	saved_reader_remove(file->context->state_dir, &file->resume_at);
}

void tailed_file_free(struct tailed_file *file)
{
	tailed_file_close(file);
	free(file->path);
	free(file->matched_path);
	free(file);
}

static void replace_text(char **text, const char *with)
{
	char *copy = must_strdup(with);

	free(*text);
	*text = copy;
}

void tailed_file_rename(struct tailed_file *file, const char *path, const char *matched_path)
{
	replace_text(&file->path, path);
	replace_text(&file->matched_path, matched_path);
	if (file->awake)
		log_stream_rename(&file->awake->log);
	if (!file->is_forgotten)
		registry_update(&file->claim, &file->resume_at, file->matched_path);
}

void tailed_file_change_device(struct tailed_file *file, uint64_t device)
{
	struct tail_offset moved = file->resume_at;

	moved.device = device;
	/* The new offset is stored before the old is removed, so that a crash leaves one of
	 * them. */
	registry_store(&file->claim, &moved, file->matched_path);
	if (!file->is_forgotten) {
		saved_reader_share(file->context->state_dir, &file->resume_at, &moved);
		tailed_file_forget_offset(file);
	}
	file->resume_at = moved;
}

static uint64_t offset_reached(const struct tailed_file *file)
{
	return MAX(file->awake ? file->awake->read_offset : 0, file->resume_at.offset);
}

bool tailed_file_has_changed(const struct tailed_file *file, const struct stat *status)
{
	return status->st_size != file->seen_size ||
	       timespec_ns(status->st_ctim) != file->seen_change_ns;
}

bool tailed_file_see(struct tailed_file *file, const struct stat *status)
{
	file->owner = status->st_uid;
	file->largest_size = MAX(file->largest_size, status->st_size);
	file->has_unread |= !(file->resume_at.flags & TAIL_REFUSED) &&
			    status->st_size > MAX(file->seen_size, (int64_t)offset_reached(file));
	return tailed_file_has_changed(file, status) || !status->st_nlink;
}

static void close_stream(struct awake_file *awake)
{
	log_stream_close(&awake->log);
	*awake = (struct awake_file){ .log = awake->log };
}

void tailed_file_sleep(struct tailed_file *file)
{
	if (!file->awake)
		return;
	close_stream(file->awake);
	free(file->awake);
	file->awake = NULL;
}

void tailed_file_close(struct tailed_file *file)
{
	tailed_file_sleep(file);
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

void tailed_file_wake(struct tailed_file *file)
{
	file->awake = must_alloc(sizeof(*file->awake));
	file->awake->log = (struct log_stream){ .claim = &file->claim,
						.resume_at = &file->resume_at,
						.path = &file->path,
						.matched_path = &file->matched_path };
	file->turn_bytes = 0;
	file->is_dormant = false;
	/* Identify the writer now: a short-lived one may be gone when there is something to
	 * read. */
	if (!*file->resume_at.sender || (!file->resume_at.offset && !file->resume_at.writer.pid)) {
		tail_sender_identify(&file->resume_at, file->fd, file->path, registry_of(file));
		file->awake->has_sender = file->has_unread;
	}
	registry_set_sender(&file->claim, &file->resume_at, file->owner);
}

static void name_source(const struct tailed_file *file, struct buffer *source)
{
	const char *name = file->config->name;
	char unit[64];

	if (!name && log_writer_is_alive(file->resume_at.writer) &&
	    cgroup_name_of(file->resume_at.writer.pid, unit, sizeof(unit)))
		name = unit;
	source->len = 0;
	utf8_append_repaired(source, str_of(name ? name : file->config->pattern));
	buffer_append(source, "", 1);
}

void tailed_file_count_loss(const struct tailed_file *file)
{
	struct buffer source = { 0 };

	name_source(file, &source);
	registry_count_loss(registry_of(file), source.data);
	buffer_free(&source);
}

/* Loads the saved state of the reader. Returns the offset from which lines must be replayed. */
static uint64_t load_reader(struct tailed_file *file, struct buffer *saved)
{
	uint64_t offset = saved_reader_load(file->context->state_dir, &file->resume_at, saved);

	if (offset)
		file->awake->log.reader = &v8_log_reader;

	off_t hole = offset || !file->config->owned ? -1 : lseek(file->fd, 0, SEEK_HOLE);

	if (hole <= 0 || (uint64_t)hole >= file->resume_at.offset)
		return offset;
	/* What lies before the hole may name code that was replaced inside it. */
	file->awake->log.reader = &v8_log_reader;
	return MIN((uint64_t)lseek(file->fd, hole, SEEK_DATA), file->resume_at.offset);
}

static void open_stream(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	const struct tail_offset *resume_at = &file->resume_at;
	struct buffer source = { 0 }, saved = { 0 };

	if (!resume_at->offset && !resume_at->writer.pid && !awake->has_sender)
		tail_sender_identify(&file->resume_at, file->fd, file->path, registry_of(file));
	name_source(file, &source);
	awake->log.reader = resume_at->resting_line ? &chrome_reader : NULL;
	awake->read_offset = resume_at->offset && !resume_at->resting_line
				     ? load_reader(file, &saved)
				     : resume_at->offset;
	awake->log.is_replaying = awake->read_offset < resume_at->offset;
	awake->read_hash = tail_hash_before(file->fd, awake->read_offset);
	log_stream_open(&awake->log, source.data, file->config->clock, buffer_str(&saved));
	buffer_free(&source);
	buffer_free(&saved);
}

static void start_over(struct tailed_file *file)
{
	saved_reader_remove(file->context->state_dir, &file->resume_at);

	struct tail_offset start = { .device = file->resume_at.device,
				     .inode = file->resume_at.inode };

	log_stream_finish(&file->awake->log, &start);
	close_stream(file->awake);
	file->resume_at = start;
	file->is_truncated = false;
	file->seen_size = file->largest_size = -1;
}

void tailed_file_resume(struct tailed_file *file, const struct tail_offset *resume_at)
{
	if (file->awake)
		close_stream(file->awake);
	file->resume_at = *resume_at;
	file->is_truncated = file->has_unread = false;
	file->seen_size = file->largest_size = -1;
	store_offset(file);
}

void tailed_file_continue(struct tailed_file *copy, const struct tailed_file *original,
			  const struct tail_offset *resume_at)
{
	struct tail_offset own = *resume_at;

	own.device = copy->resume_at.device;
	own.inode = copy->resume_at.inode;
	own.flags |= TAIL_IS_COPY;
	saved_reader_share(copy->context->state_dir, &original->resume_at, &own);
	tailed_file_resume(copy, &own);
}

void tailed_file_leave_rest_to_copy(struct tailed_file *file)
{
	if (!file->awake || !file->awake->log.is_open || file->awake->log.is_replaying)
		return;
	log_stream_drop_unfinished(&file->awake->log);
	file->awake->read_offset = file->resume_at.offset;
	file->awake->read_hash = file->resume_at.before_hash;
}

bool tailed_file_may_be_copy(const struct tailed_file *file)
{
	return !file->resume_at.offset || file->resume_at.flags & TAIL_IS_COPY;
}

static bool starts_with_hole(int fd)
{
	char first = 1;

	return file_read_at(fd, &first, 1, 0) == 1 && !first;
}

/* V8 does not open its log for appending. After a truncation it keeps writing at its old offset,
 * which leaves a hole, and the code that it logged earlier is still valid. */
static void continue_after_hole(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;

	tail_offset_hash_head(&file->resume_at, file->fd);
	file->resume_at.before_hash = tail_hash_before(file->fd, file->resume_at.offset);
	awake->read_hash = tail_hash_before(file->fd, awake->read_offset);
	file->is_truncated = false;
	store_offset(file);
}

bool tailed_file_is_intact(const struct tailed_file *file, int fd, const struct stat *status)
{
	const struct awake_file *awake = file->awake;

	return !file->is_truncated && (uint64_t)status->st_size >= offset_reached(file) &&
	       tail_offset_matches(&file->resume_at, fd) &&
	       (!awake || !awake->log.is_open ||
		awake->read_hash == tail_hash_before(fd, awake->read_offset));
}

void tailed_file_follow_truncation(struct tailed_file *file, const struct stat *status)
{
	if (!status->st_size)
		return;
	if ((uint64_t)status->st_size >= offset_reached(file) && starts_with_hole(file->fd))
		continue_after_hole(file);
	else
		start_over(file);
}

/* The clock must be known before the first event is read, and so must the format. */
static void set_clock(struct tailed_file *file, const struct stat *status)
{
	struct awake_file *awake = file->awake;
	const struct reader *reader = awake->log.reader;

	if (status->st_size == awake->clock_size &&
	    timespec_ns(status->st_ctim) == awake->clock_change_ns)
		return;
	awake->clock_size = status->st_size;
	awake->clock_change_ns = timespec_ns(status->st_ctim);
	if (!reader) {
		off_t first = lseek(file->fd, 0, SEEK_DATA);
		char page[2 * PAGE_BYTES] = "";
		ssize_t len =
			file_read_at(file->fd, page, sizeof(page) - 1, (uint64_t)MAX(first, 0));

		reader = reader_of_stream((struct str){ page, (size_t)MAX(len, 0) });
	}
	if (!reader->latest_time)
		return;
	if (file->config->clock != ORIGIN_CLOCK_KEEP &&
	    tail_clock_update(&file->resume_at, file->fd, status, reader, chunk_of(file)))
		awake->log.has_new_shift = true;
	awake->log.script_user = tail_sender_script_user(&file->resume_at, status);
	awake->log.recorded_ns =
		file->resume_at.shift_ns ? file->resume_at.shift_ns : timespec_ns(status->st_mtim);
}

static enum log_read read_chunk(struct tailed_file *file, const struct stat *status)
{
	struct awake_file *awake = file->awake;
	struct log_stream *log = &awake->log;
	struct log_range range = { .offset = awake->read_offset,
				   .before_hash = awake->read_hash,
				   .end = log->is_replaying ? file->resume_at.offset
							    : (uint64_t)status->st_size,
				   .is_final = log->is_replaying };
	struct log_window window = { .chunk = chunk_of(file) };
	enum log_read result = log_file_read(file->fd, &range, &window);
	size_t len = window.len;

	if (len && log_stream_feed(log, &window) < 0) {
		file->context->is_intake_full = true;
		return result;
	}
	if (len && !log->is_replaying) {
		if (tail_offset_fill_hashes(&file->resume_at, file->fd))
			store_offset(file);
		file->turn_bytes += len;
		file->was_copied = file->is_finished = false;
	}
	awake->read_offset = range.offset;
	awake->read_hash = range.before_hash;
	log->is_replaying &= awake->read_offset < file->resume_at.offset;
	file->has_unread &= awake->read_offset < (uint64_t)status->st_size;
	return result;
}

static bool may_reclaim(const struct tailed_file *file)
{
	return file->config->owned && file->matched &&
	       file->resume_at.flags & (TAIL_HAS_EVENTS | TAIL_OF_ONE_PROCESS);
}

static void punch_if_due(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	struct buffer saved = { 0 };

	if (!may_reclaim(file) || !awake->log.is_open || awake->log.is_replaying ||
	    file->context->reclaimer.job ||
	    file->resume_at.offset < awake->punched_offset + TAIL_PUNCH_EVERY_BYTES)
		return;
	if (log_stream_save(&awake->log, &saved) == 0 &&
	    reclaimer_punch(&file->context->reclaimer, &file->resume_at, file->path, &saved) == 0)
		awake->punched_offset = file->resume_at.offset;
	buffer_free(&saved);
}

/* If the writer was never found, this looks at every process, so the answer is cached. */
static bool writer_is_gone(struct tailed_file *file, int64_t now_ns)
{
	struct awake_file *awake = file->awake;

	if (file->resume_at.writer.certain && file->resume_at.flags & TAIL_OF_ONE_PROCESS)
		return true;
	if (now_ns < awake->next_writer_search_ns)
		return awake->writer_gone;
	awake->next_writer_search_ns =
		now_ns + (file->resume_at.writer.pid ? WRITER_CHECK_NS : WRITER_SEARCH_NS);
	awake->writer_gone = !log_may_have_writer(file->fd, file->path);
	return awake->writer_gone;
}

void tailed_file_finish(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;

	if (awake->log.is_open && !awake->log.is_replaying) {
		/* A file that has been rewritten no longer has the bytes that were read. */
		if (file->resume_at.offset < TAIL_HEAD_BYTES && !file->is_truncated)
			file->resume_at.head_hash = tail_hash_head(file->fd, awake->read_offset);
		file->resume_at.offset = awake->read_offset;
		file->resume_at.before_hash = awake->read_hash;
	}
	log_stream_finish(&awake->log, &file->resume_at);
}

static enum tail_progress handle_end_of_file(struct tailed_file *file, const struct stat *status,
					     bool is_crowded)
{
	struct awake_file *awake = file->awake;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE),
		quiet_ns = clock_ns(CLOCK_REALTIME_COARSE) - timespec_ns(status->st_mtim);

	file->seen_size = file->largest_size = status->st_size;
	file->seen_change_ns = timespec_ns(status->st_ctim);
	file->has_unread = false;
	if (!status->st_nlink)
		return TAIL_DELETED;
	punch_if_due(file);
	if (quiet_ns < WRITER_CHECK_NS || now_ns < awake->next_writer_check_ns)
		return TAIL_WAITING;
	awake->next_writer_check_ns = now_ns + WRITER_CHECK_NS;
	if (log_writer_is_alive(file->resume_at.writer))
		return TAIL_WAITING;

	/* Only a v8.log ends with its writer. Other logs may get a new writer, so they are kept
	 * until there are too many. */
	bool may_end = file->resume_at.flags & TAIL_OF_ONE_PROCESS ||
		       (is_crowded && may_reclaim(file) && quiet_ns > DORMANT_AFTER_NS);

	if (!may_end || !writer_is_gone(file, now_ns))
		return quiet_ns > DORMANT_AFTER_NS || !(awake->log.is_open || may_reclaim(file))
			       ? TAIL_DORMANT
			       : TAIL_WAITING;
	tailed_file_finish(file);
	file->is_finished = true;
	if (may_reclaim(file) &&
	    reclaimer_delete(&file->context->reclaimer, &file->resume_at, file->path) < 0) {
		awake->next_writer_check_ns = 0;
		return TAIL_WAITING;
	}
	return TAIL_DORMANT;
}

enum tail_progress tailed_file_read(struct tailed_file *file, const struct stat *status,
				    bool is_crowded)
{
	if (!tailed_file_has_changed(file, status) || file->is_truncated ||
	    file->resume_at.flags & TAIL_REFUSED ||
	    (uint64_t)status->st_size <= offset_reached(file))
		return handle_end_of_file(file, status, is_crowded);
	if (!file->awake->log.is_open)
		open_stream(file);
	punch_if_due(file);
	set_clock(file, status);

	enum log_read result = read_chunk(file, status);

	return result == LOG_AT_END    ? handle_end_of_file(file, status, is_crowded)
	       : result == LOG_CHANGED ? TAIL_WAITING
				       : TAIL_READ;
}
