#include "daemon/sources/tail/reclaimer.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/sources/tail/log_file.h"
#include "daemon/sources/tail/saved_reader.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

struct reclaim_job {
	struct task task;
	struct intake_waiter waiter;
	struct reclaimer *reclaimer;
	char *state_dir, *path;
	struct tail_offset resume_at;
	struct buffer reader_state;
	bool deletes, started;
	int error;
	uint64_t punched_bytes;
	bool is_deleted;
};

/* The bytes that identify the file stay: its head, and those before the source offset. */
static int punch(struct reclaim_job *job, int fd)
{
	off_t end = (off_t)((job->resume_at.offset - TAIL_BEFORE_BYTES) / PAGE_BYTES * PAGE_BYTES);

	return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, TAIL_HEAD_BYTES,
			 end - (off_t)TAIL_HEAD_BYTES) < 0
		       ? -errno
		       : 0;
}

/* The job has waited for a sync, so check that this is still the same file with the same bytes. A
 * file with a second hard link is left alone, because it may be somebody else's. */
static int reclaim(struct reclaim_job *job)
{
	int access_mode = job->deletes ? O_RDONLY : O_RDWR;
	int fd = open(job->path, (TAIL_OPEN_FLAGS & ~O_ACCMODE) | access_mode), err = 0;
	struct stat before, after;

	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	if (fstat(fd, &before) == 0 && before.st_dev == job->resume_at.device &&
	    before.st_ino == job->resume_at.inode && before.st_nlink == 1 &&
	    tail_offset_matches(&job->resume_at, fd)) {
		if (!job->deletes)
			err = punch(job, fd);
		else if (log_file_ends_at(fd, job->resume_at.offset))
			err = unlink(job->path) < 0 ? -errno : 0;
		if (fstat(fd, &after) < 0)
			after = before;
		if (job->deletes)
			job->is_deleted = !after.st_nlink;
		else
			job->punched_bytes =
				(uint64_t)MAX(before.st_blocks - after.st_blocks, 0) * S_BLKSIZE;
	}
	close(fd);
	return err;
}

static void run(struct task *task)
{
	struct reclaim_job *job = CONTAINER_OF(task, struct reclaim_job, task);

	if (job->reader_state.len)
		job->error =
			saved_reader_store(job->state_dir, &job->resume_at, &job->reader_state);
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

static void after_run(struct task *task)
{
	struct reclaim_job *job = CONTAINER_OF(task, struct reclaim_job, task);

	if (job->error)
		log_limited(&job->reclaimer->log, "cannot %s %s: %s",
			    job->deletes ? "delete" : "free what has been read of", job->path,
			    strerror(-job->error));
	job->reclaimer->registry->punched_bytes += job->punched_bytes;
	job->reclaimer->registry->deleted_files += job->is_deleted;
	free_job(job);
}

static void on_spooled(struct intake_waiter *waiter)
{
	struct reclaim_job *job = CONTAINER_OF(waiter, struct reclaim_job, waiter);

	job->started = true;
	worker_submit(job->reclaimer->worker, &job->task, run, after_run);
}

struct request {
	struct reclaimer *reclaimer;
	const struct tail_offset *resume_at;
	const char *path;
	struct buffer *reader_state;
	bool is_accepted;
};

static void queue_job(void *context)
{
	struct request *request = context;
	struct reclaimer *reclaimer = request->reclaimer;
	struct intake *intake = reclaimer->registry->intake;

	if (reclaimer->is_closed)
		return;

	struct reclaim_job *job = must_alloc(sizeof(*job));

	*job = (struct reclaim_job){ .waiter.wake = on_spooled,
				     .reclaimer = reclaimer,
				     .state_dir = must_strdup(intake->config->state_dir),
				     .path = must_strdup(request->path),
				     .resume_at = *request->resume_at,
				     .deletes = !request->reader_state };
	if (request->reader_state) {
		job->reader_state = *request->reader_state;
		*request->reader_state = (struct buffer){ 0 };
	}
	reclaimer->job = job;
	request->is_accepted = true;
	list_init(&job->waiter.link);
	intake_save_offsets(intake);
	intake_wait_for_disk(intake, &job->waiter);
}

static int start(struct reclaimer *reclaimer, const struct tail_offset *resume_at, const char *path,
		 struct buffer *reader_state)
{
	struct request request = { reclaimer, resume_at, path, reader_state, false };

	if (!reclaimer->job)
		loop_call(&reclaimer->registry->calls, queue_job, &request);
	return request.is_accepted ? 0 : -EBUSY;
}

int reclaimer_punch(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		    const char *path, struct buffer *reader_state)
{
	return start(reclaimer, resume_at, path, reader_state);
}

int reclaimer_delete(struct reclaimer *reclaimer, const struct tail_offset *resume_at,
		     const char *path)
{
	return start(reclaimer, resume_at, path, NULL);
}

void reclaimer_init(struct reclaimer *reclaimer, struct registry *registry, struct worker *worker)
{
	*reclaimer = (struct reclaimer){ .registry = registry, .worker = worker };
}

void reclaimer_close(struct reclaimer *reclaimer)
{
	struct reclaim_job *job = reclaimer->job;

	reclaimer->is_closed = true;
	if (job && !job->started)
		free_job(job);
}
