#include "daemon/sources/reclaimer.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

struct reclaim_job {
	uv_work_t work;
	struct intake_waiter waiter;
	struct reclaimer *reclaimer;
	char *state_dir, *path;
	struct tail_mark mark;
	struct buffer reader_state;
	bool deletes, started;
	int error;
	uint64_t freed_bytes;
};

/* What ties a checkpoint to one run of one file. */
struct checkpoint_key {
	uint64_t offset, head_hash;
};

static char *checkpoint_path(const char *state_dir, const struct tail_mark *mark)
{
	return must_format("%s/%016" PRIx64 ".code", state_dir,
			   tail_mark_key(mark->device, mark->inode));
}

uint64_t checkpoint_load(const char *state_dir, const struct tail_mark *mark,
			 struct buffer *reader_state)
{
	char *path = checkpoint_path(state_dir, mark);
	struct checkpoint_key stored = { 0 };
	struct block_file file;
	struct block block;
	struct str key, value;

	block_file_open(&file, path, NULL);
	if (block_file_next(&file, &block) && mark_take(&block.marks, &key, &value) &&
	    key.len == sizeof(stored))
		memcpy(&stored, key.data, sizeof(stored));
	if (stored.head_hash != mark->head_hash || stored.offset > mark->offset)
		stored.offset = 0;
	if (stored.offset)
		buffer_append_str(reader_state, value);
	if (block_file_set_aside_unless_whole(&file, path)) {
		log_error("%s is damaged and set aside; older code of its log will be (unknown)",
			  path);
		unlink(path);
	}
	block_file_close(&file);
	free(path);
	return stored.offset;
}

void checkpoint_remove(const char *state_dir, const struct tail_mark *mark)
{
	char *path = checkpoint_path(state_dir, mark);

	unlink(path);
	free(path);
}

static int checkpoint_save(struct reclaim_job *job)
{
	struct checkpoint_key key = { job->mark.offset, job->mark.head_hash };
	char *path = checkpoint_path(job->state_dir, &job->mark);
	struct buffer marks = { 0 };

	mark_append(&marks, (struct str){ (const char *)&key, sizeof(key) },
		    buffer_str(&job->reader_state));
	buffer_free(&job->reader_state);

	int err = store_save_marks(path, buffer_str(&marks));

	buffer_free(&marks);
	free(path);
	return err;
}

/* The bytes that identify the file stay: its head, and those before the mark. */
static int punch(struct reclaim_job *job, int fd)
{
	off_t end = (off_t)((job->mark.offset - TAIL_BEFORE_BYTES) / PAGE_BYTES * PAGE_BYTES);

	return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, TAIL_HEAD_BYTES,
			 end - (off_t)TAIL_HEAD_BYTES) < 0
		       ? -errno
		       : 0;
}

/* Time has passed, so it is checked to be the same file with the same bytes. One with a second name
 * may be somebody else's, linked here. */
static int reclaim(struct reclaim_job *job)
{
	int fd = open(job->path,
		      (TAIL_OPEN_FLAGS & ~O_ACCMODE) | (job->deletes ? O_RDONLY : O_RDWR)),
	    err = 0;
	struct stat before, after;

	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	if (fstat(fd, &before) == 0 && before.st_dev == job->mark.device &&
	    before.st_ino == job->mark.inode && before.st_nlink == 1 &&
	    tail_mark_matches(&job->mark, fd)) {
		if (!job->deletes)
			err = punch(job, fd);
		else if ((uint64_t)before.st_size == job->mark.offset)
			err = unlink(job->path) < 0 ? -errno : 0;
		if (fstat(fd, &after) == 0)
			job->freed_bytes =
				job->deletes
					? !after.st_nlink
					: (uint64_t)MAX(before.st_blocks - after.st_blocks, 0) *
						  512;
	}
	close(fd);
	return err;
}

static void run(uv_work_t *work)
{
	struct reclaim_job *job = CONTAINER_OF(work, struct reclaim_job, work);
	struct store_listing segments;

	job->error = store_list(job->state_dir, STORE_SEGMENT, &segments);
	for (size_t i = 0; i < segments.count; i++)
		store_sync_segment(job->state_dir, segments.numbers[i]);
	free(segments.numbers);
	if (!job->error && job->reader_state.len)
		job->error = checkpoint_save(job);
	if (!job->error)
		job->error = reclaim(job);
}

static void free_job(struct reclaim_job *job)
{
	job->reclaimer->job = NULL;
	list_remove(&job->waiter.link);
	buffer_free(&job->reader_state);
	free(job->state_dir);
	free(job->path);
	free(job);
}

static void after_run(uv_work_t *work, int status)
{
	struct reclaim_job *job = CONTAINER_OF(work, struct reclaim_job, work);

	(void)status;
	if (job->error)
		log_limited(&job->reclaimer->log, "cannot %s %s: %s",
			    job->deletes ? "delete" : "free what has been read of", job->path,
			    strerror(-job->error));
	*(job->deletes ? &job->reclaimer->deleted_files : &job->reclaimer->punched_bytes) +=
		job->freed_bytes;
	free_job(job);
}

static void on_spooled(struct intake_waiter *waiter)
{
	struct reclaim_job *job = CONTAINER_OF(waiter, struct reclaim_job, waiter);

	job->started = true;
	uv_queue_work(job->reclaimer->intake->flush_timer.loop, &job->work, run, after_run);
}

static bool start(struct reclaimer *reclaimer, const struct tail_mark *mark, const char *path,
		  struct buffer *reader_state)
{
	if (reclaimer->job)
		return false;

	struct reclaim_job *job = reclaimer->job = must_alloc(sizeof(*job));

	*job = (struct reclaim_job){ .waiter.wake = on_spooled,
				     .reclaimer = reclaimer,
				     .state_dir = must_strdup(reclaimer->intake->config->state_dir),
				     .path = must_strdup(path),
				     .mark = *mark,
				     .deletes = !reader_state };
	if (reader_state) {
		job->reader_state = *reader_state;
		*reader_state = (struct buffer){ 0 };
	}
	list_init(&job->waiter.link);
	intake_checkpoint(reclaimer->intake);
	intake_wait_for_disk(reclaimer->intake, &job->waiter);
	return true;
}

bool reclaimer_punch(struct reclaimer *reclaimer, const struct tail_mark *mark, const char *path,
		     struct buffer *reader_state)
{
	return start(reclaimer, mark, path, reader_state);
}

bool reclaimer_delete(struct reclaimer *reclaimer, const struct tail_mark *mark, const char *path)
{
	return start(reclaimer, mark, path, NULL);
}

void reclaimer_close(struct reclaimer *reclaimer)
{
	if (reclaimer->job && !reclaimer->job->started)
		free_job(reclaimer->job);
}
