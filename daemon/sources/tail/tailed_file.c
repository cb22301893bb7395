#include "daemon/sources/tail/tailed_file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/sources/cgroup.h"
#include "daemon/sources/tail/saved_reader.h"
#include "daemon/sources/tail/tail_clock.h"
#include "daemon/sources/tail/tail_sender.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/utf8.h"
#include "lib/read/readers.h"

#define PUNCH_EVERY_BYTES (16 * MiB)
#define WRITER_SEARCH_NS NS_PER_MINUTE
#define WRITER_CHECK_NS (2 * NS_PER_SECOND)
/* For a file whose writer is not known. */
#define DORMANT_AFTER_NS (10 * NS_PER_MINUTE)

struct awake_file {
	int fd;
	struct buffer source;
	struct stream stream;
	bool has_stream, truncated, writer_gone;
	/* Past the mark by the unfinished event, or short of it while replaying. */
	uint64_t read_offset;
	uint64_t read_hash; /* of the bytes before that */
	uint64_t punched_offset;
	int64_t next_writer_check_ns, next_writer_search_ns;
};

struct tailed_file *tailed_file_new(struct reclaimer *reclaimer, const struct tail_config *config,
				    const char *path, const struct stat *status)
{
	struct tailed_file *file = must_alloc(sizeof(*file));
	struct intake *intake = reclaimer->intake;
	uint64_t key = tail_mark_key(status->st_dev, status->st_ino);
	struct str stored_path;

	*file = (struct tailed_file){ .intake = intake,
				      .reclaimer = reclaimer,
				      .config = config,
				      .path = must_strdup(path),
				      .matched_path = must_strdup(path),
				      .seen_size = -1 };
	if (!tail_mark_decode(marks_get(&intake->marks, key), &file->mark, &stored_path))
		file->mark =
			(struct tail_mark){ .device = status->st_dev, .inode = status->st_ino };
	return file;
}

static void store_mark(struct tailed_file *file)
{
	struct buffer value = { 0 };

	tail_mark_encode(&file->mark, file->matched_path, &value);
	marks_set(&file->intake->marks, tailed_file_key(file), buffer_str(&value));
	buffer_free(&value);
}

void tailed_file_free(struct tailed_file *file, bool forget)
{
	tailed_file_sleep(file);
	if (forget) {
		marks_set(&file->intake->marks, tailed_file_key(file), STR(""));
		saved_reader_remove(file->intake->config->state_dir, &file->mark);
	}
	free(file->path);
	free(file->matched_path);
	free(file);
}

void tailed_file_rename(struct tailed_file *file, const char *path)
{
	if (!strcmp(path, file->path) && !strcmp(path, file->matched_path))
		return;
	free(file->path);
	free(file->matched_path);
	file->path = must_strdup(path);
	file->matched_path = must_strdup(path);
	if (file->awake)
		file->awake->stream.origin.path = file->path;
}

static bool is_same_file(const struct tailed_file *file, const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_dev == file->mark.device &&
	       status->st_ino == file->mark.inode;
}

bool tailed_file_exists(const struct tailed_file *file)
{
	struct stat status;

	return lstat(file->path, &status) == 0 && is_same_file(file, &status);
}

bool tailed_file_has_changed(const struct tailed_file *file, const struct stat *status)
{
	return status->st_size != file->seen_size ||
	       timespec_ns(status->st_ctim) != file->seen_change_ns;
}

static void close_stream(struct awake_file *awake)
{
	if (awake->has_stream)
		stream_close(&awake->stream);
	*awake = (struct awake_file){ .fd = awake->fd, .source = awake->source };
}

void tailed_file_sleep(struct tailed_file *file)
{
	if (!file->awake)
		return;
	close_stream(file->awake);
	close(file->awake->fd);
	buffer_free(&file->awake->source);
	free(file->awake);
	file->awake = NULL;
}

int tailed_file_wake(struct tailed_file *file)
{
	int fd = open(file->path, TAIL_OPEN_FLAGS);
	struct stat status;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) < 0 || !is_same_file(file, &status)) {
		close(fd);
		return -ENOENT;
	}
	file->awake = must_alloc(sizeof(*file->awake));
	file->awake->fd = fd;
	/* Now, since a short-lived writer may be gone by the time there is something to read. */
	if (!file->mark.offset)
		tail_sender_identify(&file->mark, fd, file->path, &file->intake->marks);
	return 0;
}

static void name_source(struct tailed_file *file)
{
	struct buffer *source = &file->awake->source;
	const char *name = file->config->name;
	char unit[64];

	if (!name && log_writer_is_alive(file->mark.writer) &&
	    cgroup_name_of(file->mark.writer.pid, unit, sizeof(unit)))
		name = unit;
	source->len = 0;
	utf8_append_repaired(source, str_of(name ? name : file->config->pattern));
	buffer_append(source, "", 1);
}

/* Returns the offset from which the rest must be read again. */
static uint64_t restore_reader(struct tailed_file *file)
{
	struct buffer saved = { 0 };
	uint64_t offset = saved_reader_load(file->intake->config->state_dir, &file->mark, &saved);

	if (offset)
		stream_restore(&file->awake->stream, &v8_log_reader, buffer_str(&saved));
	buffer_free(&saved);

	off_t hole = offset || !file->config->owned ? -1 : lseek(file->awake->fd, 0, SEEK_HOLE);

	if (hole <= 0 || (uint64_t)hole >= file->mark.offset)
		return offset;
	/* What lies before the hole may name code that was replaced inside it. */
	file->awake->stream.reader = &v8_log_reader;
	return MIN((uint64_t)lseek(file->awake->fd, hole, SEEK_DATA), file->mark.offset);
}

static void open_stream(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	struct origin *origin = &awake->stream.origin;
	const struct tail_mark *mark = &file->mark;

	if (!mark->offset && !mark->writer.pid)
		tail_sender_identify(&file->mark, awake->fd, file->path, &file->intake->marks);
	name_source(file);
	*origin = (struct origin){ .name_scope = "tail",
				   .path = file->path,
				   .worker = *mark->worker ? mark->worker : NULL,
				   .default_pid = mark->pid,
				   .clock = file->config->clock,
				   .first_line = mark->resting_line,
				   .replaying = mark->offset && !mark->resting_line };
	intake_adopt(file->intake, origin, awake->source.data);
	origin_open(origin, mark->sender);
	if (mark->flags & TAIL_HAS_CLOCK)
		origin_set_shift(origin, mark->shift_ns);
	awake->stream.reader = mark->resting_line ? &chrome_reader : NULL;
	awake->read_offset = origin->replaying ? restore_reader(file) : mark->offset;
	origin->replaying = awake->read_offset < mark->offset;
	awake->read_hash = tail_hash_before(awake->fd, awake->read_offset);
	awake->has_stream = true;
}

/* Counts a line that was cut short, and emits what the reader held back. */
static void finish_stream(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;

	if (awake->has_stream && !awake->stream.origin.replaying) {
		stream_finish(&awake->stream);
		file->mark.offset = awake->read_offset;
		file->mark.before_hash = awake->read_hash;
	}
}

static void start_over(struct tailed_file *file)
{
	intake_begin(file->intake);
	finish_stream(file);
	close_stream(file->awake);
	file->mark = (struct tail_mark){ .device = file->mark.device, .inode = file->mark.inode };
	store_mark(file);
	intake_end(file->intake);
}

static bool starts_with_hole(int fd)
{
	char first = 1;

	return file_read_at(fd, &first, 1, 0) == 1 && !first;
}

/* V8 does not append: when its log is truncated, it goes on at its old offset behind a hole, and
 * its code is still what it logged before. */
static void go_on_behind_hole(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;

	tail_mark_hash_head(&file->mark, awake->fd);
	file->mark.before_hash = tail_hash_before(awake->fd, file->mark.offset);
	awake->read_hash = tail_hash_before(awake->fd, awake->read_offset);
	awake->truncated = false;
}

/* Returns false while the file is empty, since what it is has yet to show. */
static bool follow_rewrite(struct tailed_file *file, const struct stat *status)
{
	struct awake_file *awake = file->awake;
	uint64_t reached = MAX(awake->read_offset, file->mark.offset);

	awake->truncated |= (uint64_t)status->st_size < reached;
	if (!status->st_size)
		return false;
	if (!awake->truncated && tail_mark_matches(&file->mark, awake->fd) &&
	    (!awake->has_stream ||
	     awake->read_hash == tail_hash_before(awake->fd, awake->read_offset)))
		return true;
	if ((uint64_t)status->st_size >= reached && starts_with_hole(awake->fd))
		go_on_behind_hole(file);
	else
		start_over(file);
	return true;
}

/* The clock must be known before the first event is read, and so must the format. */
static void set_clock(struct tailed_file *file, const struct stat *status)
{
	struct stream *stream = &file->awake->stream;
	const struct reader *reader = stream->reader;

	if (!reader) {
		off_t first = lseek(file->awake->fd, 0, SEEK_DATA);
		char page[2 * PAGE_BYTES] = "";
		ssize_t len = file_read_at(file->awake->fd, page, sizeof(page) - 1,
					   (uint64_t)MAX(first, 0));

		reader = reader_of_stream((struct str){ page, (size_t)MAX(len, 0) });
	}
	if (!reader->latest_time)
		return;
	if (file->config->clock != ORIGIN_CLOCK_KEEP &&
	    tail_clock_update(&file->mark, file->awake->fd, status, reader, file->intake->chunk))
		origin_set_shift(&stream->origin, file->mark.shift_ns);
	stream->origin.recorded_ns =
		file->mark.shift_ns ? file->mark.shift_ns : timespec_ns(status->st_mtim);
}

static void advance_mark(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	const struct stream *stream = &awake->stream;
	struct tail_mark *mark = &file->mark;
	bool head_grows = mark->offset < TAIL_HEAD_BYTES;

	mark->offset = awake->read_offset - stream->unfinished.len;
	mark->before_hash = stream->unfinished.len ? tail_hash_before(awake->fd, mark->offset)
						   : awake->read_hash;
	if (head_grows)
		tail_mark_hash_head(mark, awake->fd);
	mark->resting_line = stream->state && stream->reader->resting_line
				     ? stream->reader->resting_line(stream->state)
				     : 0;
	if (stream->origin.received > stream->origin.rejected)
		mark->flags |= TAIL_HAS_EVENTS;
	if (stream->reader && stream->reader->latest_time)
		mark->flags |= TAIL_OF_ONE_PROCESS;
	if (stream->origin.has_times) {
		mark->flags |= TAIL_HAS_CLOCK;
		mark->shift_ns = stream->origin.shift_ns;
	}
	snprintf(mark->sender, sizeof(mark->sender), "%s", stream->origin.sender);
}

/* The bytes before the chunk are read with it, so that a rewrite cannot slip in after the check. */
static bool read_chunk(struct tailed_file *file, const struct stat *status)
{
	struct awake_file *awake = file->awake;
	struct chunk *chunk = file->intake->chunk;
	struct origin *origin = &awake->stream.origin;
	size_t before = MIN(awake->read_offset, TAIL_BEFORE_BYTES);
	uint64_t end = origin->replaying ? file->mark.offset : (uint64_t)status->st_size;
	char *start = (char *)chunk + offsetof(struct chunk, data) - before;
	ssize_t got = file_read_at(awake->fd, start,
				   before + MIN(end - awake->read_offset, sizeof(chunk->data)),
				   awake->read_offset - before);

	if (got <= (ssize_t)before ||
	    hash_str((struct str){ start, before }, 0) != awake->read_hash)
		return false;
	awake->read_offset += (size_t)got - before;
	awake->read_hash = hash_str(str_after((struct str){ start, (size_t)got },
					      (size_t)got - MIN((size_t)got, TAIL_BEFORE_BYTES)),
				    0);

	intake_begin(file->intake);
	if (stream_feed(&awake->stream, chunk, (size_t)got - before) < 0)
		file->mark.flags |= TAIL_REFUSED;
	if (!origin->replaying) {
		advance_mark(file);
		store_mark(file);
	}
	origin->replaying &= awake->read_offset < file->mark.offset;
	intake_end(file->intake);
	return true;
}

static bool is_ours(const struct tailed_file *file)
{
	return file->config->owned && file->matched &&
	       file->mark.flags & (TAIL_HAS_EVENTS | TAIL_OF_ONE_PROCESS);
}

static void punch_if_due(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	const struct stream *stream = &awake->stream;
	struct buffer saved = { 0 };

	if (!is_ours(file) || !stream->state || stream->origin.replaying || file->reclaimer->job ||
	    file->mark.offset < awake->punched_offset + PUNCH_EVERY_BYTES)
		return;
	if ((file->mark.resting_line ||
	     (stream->reader->save && stream->reader->save(stream->state, &saved))) &&
	    reclaimer_punch(file->reclaimer, &file->mark, file->path, &saved))
		awake->punched_offset = file->mark.offset;
	buffer_free(&saved);
}

/* Where the writer was never found, that takes a look at every process, so it is seldom asked. */
static bool writer_is_gone(struct tailed_file *file, int64_t now_ns)
{
	struct awake_file *awake = file->awake;

	if (file->mark.writer.certain)
		return true;
	if (now_ns < awake->next_writer_search_ns)
		return awake->writer_gone;
	awake->next_writer_search_ns =
		now_ns + (file->mark.writer.pid ? WRITER_CHECK_NS : WRITER_SEARCH_NS);
	awake->writer_gone = !log_may_have_writer(awake->fd, file->path);
	return awake->writer_gone;
}

static void finish_and_mark(struct tailed_file *file)
{
	intake_begin(file->intake);
	finish_stream(file);
	store_mark(file);
	intake_end(file->intake);
}

static enum tail_progress rest(struct tailed_file *file, const struct stat *status)
{
	struct awake_file *awake = file->awake;
	int64_t now_ns = clock_ns(CLOCK_MONOTONIC_COARSE),
		quiet_ns = clock_ns(CLOCK_REALTIME_COARSE) - timespec_ns(status->st_mtim);

	file->seen_size = status->st_size;
	file->seen_change_ns = timespec_ns(status->st_ctim);
	if (!status->st_nlink) {
		finish_and_mark(file);
		return TAIL_DELETED;
	}
	punch_if_due(file);
	if (quiet_ns < WRITER_CHECK_NS || now_ns < awake->next_writer_check_ns)
		return TAIL_WAITING;
	awake->next_writer_check_ns = now_ns + WRITER_CHECK_NS;
	if (log_writer_is_alive(file->mark.writer))
		return TAIL_WAITING;
	/* Other files may have many writers in turn, so half a line there is never given up. */
	if (!(file->mark.flags & TAIL_OF_ONE_PROCESS) || !writer_is_gone(file, now_ns))
		return quiet_ns > DORMANT_AFTER_NS || !(awake->has_stream || is_ours(file))
			       ? TAIL_DORMANT
			       : TAIL_WAITING;
	finish_and_mark(file);
	if (is_ours(file) && !reclaimer_delete(file->reclaimer, &file->mark, file->path)) {
		awake->next_writer_check_ns = 0;
		return TAIL_WAITING;
	}
	return TAIL_DORMANT;
}

enum tail_progress tailed_file_read(struct tailed_file *file)
{
	struct awake_file *awake = file->awake;
	struct stat status;

	if (fstat(awake->fd, &status) < 0)
		return TAIL_DELETED;
	if (!tailed_file_has_changed(file, &status) || !follow_rewrite(file, &status) ||
	    file->mark.flags & TAIL_REFUSED ||
	    (uint64_t)status.st_size <= MAX(awake->read_offset, file->mark.offset))
		return rest(file, &status);
	if (!awake->has_stream)
		open_stream(file);
	punch_if_due(file);
	set_clock(file, &status);
	return read_chunk(file, &status) ? TAIL_READ : TAIL_WAITING;
}
