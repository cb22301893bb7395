#include "daemon/queue/queue.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

#define FILE_MODE 0600

struct file {
	uint64_t id; /* tells it from a file of the same segment that someone has deleted */
	uint64_t segment;
	uint64_t sent, end;   /* offsets: what lies between is committed, and waits */
	uint64_t event_count; /* that wait */
	uint64_t loaded_end;
	bool has_ended, is_cut_down;
};

struct queue {
	_Atomic unsigned references;
	struct queue_kind kind;
	struct state_dir *dir;
	pthread_mutex_t mutex;
	pthread_cond_t wake;

	/* Under the mutex. */
	struct file *files;
	size_t count, capacity;
	uint64_t last_id, lost_events;
	int64_t oldest_ns;
	bool is_woken;
};

struct queue *queue_new(struct queue_kind kind)
{
	struct queue *queue = must_alloc(sizeof(*queue));
	pthread_condattr_t attributes;

	queue->references = 1;
	queue->kind = kind;
	pthread_mutex_init(&queue->mutex, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&queue->wake, &attributes);
	return queue;
}

struct queue *queue_retain(struct queue *queue)
{
	queue->references++;
	return queue;
}

void queue_release(struct queue *queue)
{
	if (--queue->references)
		return;
	pthread_mutex_destroy(&queue->mutex);
	pthread_cond_destroy(&queue->wake);
	free(queue->files);
	free(queue);
}

const struct queue_kind *queue_kind(const struct queue *queue)
{
	return &queue->kind;
}

struct queue_backlog queue_backlog(struct queue *queue)
{
	struct queue_backlog backlog = { 0 };

	pthread_mutex_lock(&queue->mutex);
	for (const struct file *file = queue->files; file && file < queue->files + queue->count;
	     file++) {
		backlog.bytes += file->event_count ? file->end - file->sent : 0;
		backlog.event_count += file->event_count;
		backlog.segment_count += file->event_count > 0;
	}
	backlog.oldest_ns = backlog.event_count ? queue->oldest_ns : 0;
	pthread_mutex_unlock(&queue->mutex);
	return backlog;
}

uint64_t queue_lost_events(struct queue *queue)
{
	pthread_mutex_lock(&queue->mutex);

	uint64_t count = queue->lost_events;

	pthread_mutex_unlock(&queue->mutex);
	return count;
}

void queue_wake(struct queue *queue)
{
	pthread_mutex_lock(&queue->mutex);
	queue->is_woken = true;
	pthread_cond_signal(&queue->wake);
	pthread_mutex_unlock(&queue->mutex);
}

void queue_wait(struct queue *queue, uint64_t until_ms)
{
	struct timespec until = { (time_t)(until_ms / 1000), (long)(until_ms % 1000) * NS_PER_MS };

	pthread_mutex_lock(&queue->mutex);
	if (!queue->is_woken && until_ms)
		pthread_cond_timedwait(&queue->wake, &queue->mutex, &until);
	else if (!queue->is_woken)
		pthread_cond_wait(&queue->wake, &queue->mutex);
	queue->is_woken = false;
	pthread_mutex_unlock(&queue->mutex);
}

char *queue_path(const struct queue *queue, uint64_t segment)
{
	return store_path(queue->dir->path, segment, queue->kind.text);
}

static int open_file(const struct queue *queue, uint64_t segment, int flags)
{
	char *path = queue_path(queue, segment);
	int fd = open(path, O_RDWR | O_CLOEXEC | flags, FILE_MODE);

	/* The directory may have been moved. */
	if (fd < 0 && errno == ENOENT && state_dir_restore(queue->dir) == 0)
		fd = open(path, O_RDWR | O_CLOEXEC | flags, FILE_MODE);
	fd = fd < 0 ? -errno : fd;
	free(path);
	return fd;
}

/* Under the mutex. */
static void add_file(struct queue *queue, struct file file)
{
	ARRAY_RESERVE(queue->files, queue->capacity, queue->count + 1);
	file.id = ++queue->last_id;
	queue->files[queue->count++] = file;
}

/* Lowers `end` to the last record that commits. A crash may have left anything after it. */
static int cut_to_commit(int fd, struct file *file)
{
	struct buffer content = { 0 };
	struct record record;
	uint64_t offset = QUEUE_MARK_BYTES, size = file->end;
	int err = 0;

	for (file->end = offset;
	     offset < size && !(err = record_read(fd, offset, size, &record, &content));) {
		offset += record.stored_bytes;
		file->end = record.head.type == RECORD_MESSAGE ? file->end : offset;
		file->has_ended = record.head.type == RECORD_END;
		worker_note_progress();
	}
	buffer_free(&content);
	if (err && err != -EBADMSG)
		return err;
	if (file->sent > file->end && (err = queue_file_write_mark(fd, file->sent = file->end)))
		return err;
	/* A process that was killed may not have synced its last record. */
	return ftruncate(fd, (off_t)file->end) < 0 || fdatasync(fd) < 0 ? -errno : 0;
}

static void count_events(int fd, struct file *file)
{
	struct record record;

	for (uint64_t offset = file->sent;
	     offset < file->end && record_read(fd, offset, file->end, &record, NULL) == 0;
	     offset += record.stored_bytes)
		file->event_count += record.head.event_count;
	worker_note_progress();
}

static int load_file(const struct queue *queue, struct file *file)
{
	int fd = open_file(queue, file->segment, 0), err = 0;

	if (fd < 0)
		return fd;
	file->sent = queue_file_read_mark(fd);
	file->end = (uint64_t)MAX(lseek(fd, 0, SEEK_END), QUEUE_MARK_BYTES);
	if (file->sent == QUEUE_ALL_SENT)
		file->has_ended = true;
	else if (!file->has_ended)
		err = cut_to_commit(fd, file);
	file->sent = MIN(file->sent, file->end);
	file->loaded_end = file->end;
	count_events(fd, file);
	close(fd);
	return err;
}

int queue_load(struct queue *queue, struct state_dir *dir, uint64_t cursor)
{
	struct store_listing listing;
	int err = store_list(dir->path, queue->kind.text, &listing);
	struct file *files = must_alloc((listing.count + 1) * sizeof(*files));

	queue->dir = dir;
	for (size_t i = 0; i < listing.count && !err; i++) {
		files[i].segment = listing.numbers[i];
		files[i].has_ended = i + 1 < listing.count || files[i].segment < cursor;
		err = load_file(queue, &files[i]);
	}
	pthread_mutex_lock(&queue->mutex);
	for (size_t i = 0; i < listing.count && !err; i++)
		add_file(queue, files[i]);
	pthread_mutex_unlock(&queue->mutex);
	queue_wake(queue);
	free(listing.numbers);
	free(files);
	return err;
}

uint64_t queue_last_segment(const char *dir, const char *kind)
{
	struct store_listing files;

	store_list(dir, kind, &files);

	uint64_t last = files.count ? files.numbers[files.count - 1] : 0;

	free(files.numbers);
	return last && store_status(dir, last, STORE_SEGMENT).st_nlink ? 0 : last;
}

uint64_t queue_stored_bytes(const char *dir, const char *kind)
{
	struct store_listing files;
	uint64_t bytes = 0;

	store_list(dir, kind, &files);
	for (size_t i = 0; i < files.count; i++)
		bytes += (uint64_t)MAX(
			store_status(dir, files.numbers[i], kind).st_size - QUEUE_MARK_BYTES, 0);
	free(files.numbers);
	return bytes;
}

/* A copy, which is zeroed if there is no file. */
static struct file newest_file(struct queue *queue)
{
	pthread_mutex_lock(&queue->mutex);

	struct file file = queue->count ? queue->files[queue->count - 1] : (struct file){ 0 };

	pthread_mutex_unlock(&queue->mutex);
	return file;
}

bool queue_has_segment(struct queue *queue, uint64_t segment)
{
	struct file newest = newest_file(queue);

	return segment < newest.segment + newest.has_ended;
}

int queue_open_file(struct queue *queue, uint64_t segment, uint64_t *end)
{
	struct file newest = newest_file(queue);
	int fd = newest.segment == segment ? open_file(queue, segment, 0) : -ENOENT, err;

	*end = fd == -ENOENT ? QUEUE_MARK_BYTES : newest.end;
	if (fd == -ENOENT)
		fd = open_file(queue, segment, O_CREAT | O_TRUNC);
	if (fd < 0)
		return fd;
	/* A step that failed may have left records. A new file gets a mark of zeros. */
	if (ftruncate(fd, (off_t)*end) < 0) {
		err = -errno;
		close(fd);
		return err;
	}
	if (newest.segment == segment && *end == newest.end)
		return fd;
	pthread_mutex_lock(&queue->mutex);
	/* A deleted file is made again from the start of its segment. */
	queue->count -= newest.segment == segment;
	add_file(queue, (struct file){ .segment = segment, .sent = *end, .end = *end });
	pthread_mutex_unlock(&queue->mutex);
	return fd;
}

void queue_commit(struct queue *queue, uint64_t end, uint64_t event_count, bool has_ended)
{
	pthread_mutex_lock(&queue->mutex);

	struct file *file = &queue->files[queue->count - 1];

	if (!queue->oldest_ns && event_count)
		queue->oldest_ns = clock_ns(CLOCK_REALTIME);
	file->end = end;
	file->event_count += event_count;
	file->has_ended = has_ended;
	pthread_mutex_unlock(&queue->mutex);
	if (event_count || has_ended)
		queue_wake(queue);
}

/* Moves past records of the oldest file, unless that has been replaced meanwhile. */
static void pass_records(struct queue *queue, uint64_t file_id, uint64_t offset,
			 uint64_t event_count, bool is_lost)
{
	pthread_mutex_lock(&queue->mutex);

	struct file *file = queue->files;

	if (file->id == file_id) {
		event_count = MIN(event_count, file->event_count);
		file->sent = offset;
		file->event_count -= event_count;
		queue->lost_events += is_lost ? event_count : 0;
	}
	pthread_mutex_unlock(&queue->mutex);
}

static void skip_damage(struct queue *queue, const struct file *file, int err,
			const struct record *record)
{
	char *path = queue_path(queue, file->segment);
	uint64_t next = record->stored_bytes ? file->sent + record->stored_bytes : file->end;

	if (err == -ENOENT) {
		log_error("%s was deleted before its %s were sent", path, queue->kind.events);
	} else {
		log_error(
			"%s is damaged: the %s that can be read are sent, and the file is kept as *.damaged",
			path, queue->kind.messages);
		block_file_set_aside(path);
	}
	pass_records(queue, file->id, next,
		     next == file->end ? file->event_count : record->head.event_count, true);
	free(path);
}

/* Returns 1 if the file has a message, and otherwise moves on in it. */
static int read_message(struct queue *queue, struct file file, struct queued_message *message)
{
	struct record *record = &message->record;
	int fd = open_file(queue, file.segment, 0), err = MIN(fd, 0);

	*record = (struct record){ 0 };
	while (!err && file.sent < file.end &&
	       !(err = record_read(fd, file.sent, file.end, record, &message->content)) &&
	       record->head.type != RECORD_MESSAGE)
		file.sent += record->stored_bytes;
	if (fd >= 0)
		close(fd);
	message->file_id = file.id;
	message->offset = file.sent;
	message->is_inherited = file.sent < file.loaded_end;
	if (err == -EBADMSG || (err == -ENOENT && file.event_count)) {
		skip_damage(queue, &file, err, record);
		return 0;
	}
	if (err && err != -ENOENT)
		return err;
	pass_records(queue, file.id, err ? file.end : file.sent, 0, false);
	return !err && file.sent < file.end;
}

/* If this fails, a later process sends some messages again. */
static void save_mark(const struct queue *queue, uint64_t segment, uint64_t sent_offset)
{
	int fd = open_file(queue, segment, 0);
	struct stat status;

	if (fd < 0)
		return;
	/* A second name is that of a damaged file, which is kept as it is. */
	if (queue_file_write_mark(fd, sent_offset) == 0 && fdatasync(fd) == 0 &&
	    sent_offset == QUEUE_ALL_SENT && fstat(fd, &status) == 0 && status.st_nlink == 1)
		(void)!ftruncate(fd, QUEUE_MARK_BYTES);
	close(fd);
}

static void delete_file(const struct queue *queue, uint64_t segment)
{
	char *path = queue_path(queue, segment);

	unlink(path);
	free(path);
}

int queue_peek(struct queue *queue, struct queued_message *message)
{
	for (;;) {
		pthread_mutex_lock(&queue->mutex);

		struct file file = queue->count ? queue->files[0] : (struct file){ 0 };
		bool is_sent = file.sent == file.end, is_old = is_sent && queue->count > 1;

		if (is_old)
			memmove(queue->files, queue->files + 1, --queue->count * sizeof(file));
		else if (is_sent && file.has_ended)
			queue->files[0].is_cut_down = true;
		if (is_sent && !is_old)
			queue->oldest_ns = 0;
		pthread_mutex_unlock(&queue->mutex);

		int found = is_sent ? 0 : read_message(queue, file, message);

		if (found > 0) {
			pthread_mutex_lock(&queue->mutex);
			queue->oldest_ns = message->record.queued_ns;
			pthread_mutex_unlock(&queue->mutex);
		}
		if (is_old)
			delete_file(queue, file.segment);
		else if (is_sent && file.has_ended && !file.is_cut_down)
			save_mark(queue, file.segment, QUEUE_ALL_SENT);
		if (found || (is_sent && !is_old))
			return found;
	}
}

void queue_pop(struct queue *queue, const struct queued_message *message)
{
	uint64_t next = message->offset + message->record.stored_bytes;

	pthread_mutex_lock(&queue->mutex);

	struct file file = queue->files[0];

	pthread_mutex_unlock(&queue->mutex);
	if (file.id == message->file_id)
		save_mark(queue, file.segment, next);
	pass_records(queue, message->file_id, next, message->record.head.event_count, false);
}
