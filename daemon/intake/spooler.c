#include "daemon/intake/spooler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/spool/store.h"

/* After a write that failed, or a sync that is due while the one before still runs. */
#define RETRY_MS 1000
/* One fills while the other is written. */
#define USUAL_RUNS 2

/* Whole blocks of one segment, after what was in their first page already. */
struct spool_run {
	struct list link;
	uint64_t segment, offset; /* of the first block */
	uint64_t block_count;     /* with all before it */
	char *pages;
	size_t len, capacity;
	bool wants_sync;
};

static void start_writing(struct spooler *spooler);

static struct spool_run *first_run(struct list *runs)
{
	return CONTAINER_OF(runs->next, struct spool_run, link);
}

static void free_run(struct spooler *spooler, struct spool_run *run)
{
	spooler->run_count--;
	list_remove(&run->link);
	unmap(run->pages, run->capacity);
	free(run);
}

static void free_runs(struct spooler *spooler, struct list *runs)
{
	EACH_IN_LIST(run, runs, struct spool_run, link)
		free_run(spooler, run);
}

void spooler_init(struct spooler *spooler, uv_loop_t *loop, const char *state_dir, uint64_t segment,
		  uint64_t offset)
{
	int fd = offset ? store_open(state_dir, segment, STORE_SEGMENT) : -1;

	snprintf(spooler->state_dir, sizeof(spooler->state_dir), "%s", state_dir);
	spooler->disk_free_bytes = spooler->run_free_bytes = UINT64_MAX;
	spooler->fd = -1;
	list_init(&spooler->queue);
	list_init(&spooler->spare);
	uv_timer_init(loop, &spooler->retry_timer);
	uv_timer_init(loop, &spooler->sync_timer);
	if (fd >= 0) {
		file_read_at(fd, spooler->last_page, offset % PAGE_BYTES, pages_round_down(offset));
		close(fd);
	}
}

static void close_file(struct spooler *spooler)
{
	if (spooler->fd >= 0)
		close(spooler->fd);
	spooler->fd = -1;
}

static int open_file(struct spooler *spooler, const char *path)
{
	close_file(spooler);
	spooler->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	spooler->file_segment = spooler->run->segment;
	spooler->is_name_synced = false;
	/* A segment that is taken up again may end in half a block. */
	if (spooler->fd < 0 || ftruncate(spooler->fd, (off_t)spooler->run->offset) < 0)
		return -errno;
	pages_go_direct(spooler->fd);
	return 0;
}

static int sync_file(struct spooler *spooler, const char *path)
{
	int err = fdatasync(spooler->fd) < 0 ? -errno
		  : spooler->is_name_synced  ? 0
					     : file_sync_name(path);

	spooler->is_name_synced = !err;
	return err;
}

static void write_run(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write_work);
	const struct spool_run *run = spooler->run;
	char *path = store_path(spooler->state_dir, run->segment, STORE_SEGMENT);
	int err = spooler->fd < 0 || spooler->file_segment != run->segment
			  ? open_file(spooler, path)
			  : 0;
	struct statvfs disk;

	if (!err)
		err = pages_write(spooler->fd, run->pages, run->len, pages_round_down(run->offset));
	if (!err && run->wants_sync)
		err = sync_file(spooler, path);
	if (err)
		close_file(spooler);
	else if (fstatvfs(spooler->fd, &disk) == 0 && disk.f_blocks)
		spooler->run_free_bytes = disk.f_bavail * disk.f_frsize;
	spooler->run_error = err;
	free(path);
}

static void sync_segments(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, sync_work);

	for (uint64_t segment = spooler->sync_from; segment <= spooler->sync_to; segment++)
		store_sync_segment(spooler->state_dir, segment);
}

static void after_sync(uv_work_t *work, int status)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, sync_work);

	(void)status;
	spooler->syncing = false;
	/* So that an idle daemon holds none. */
	free_runs(spooler, &spooler->spare);
}

static void on_sync_due(uv_timer_t *timer)
{
	struct spooler *spooler = CONTAINER_OF(timer, struct spooler, sync_timer);

	if (spooler->syncing)
		return;
	uv_timer_stop(timer);
	spooler->syncing = true;
	spooler->sync_from = spooler->first_unsynced;
	spooler->sync_to = spooler->written_segment;
	spooler->first_unsynced = 0;
	uv_queue_work(timer->loop, &spooler->sync_work, sync_segments, after_sync);
}

static void on_retry(uv_timer_t *timer)
{
	start_writing(CONTAINER_OF(timer, struct spooler, retry_timer));
}

static void retire(struct spooler *spooler)
{
	struct spool_run *run = spooler->run;

	spooler->run = NULL;
	spooler->written_count = run->block_count;
	spooler->written_segment = run->segment;
	if (!spooler->first_unsynced) {
		spooler->first_unsynced = run->segment;
		uv_timer_start(&spooler->sync_timer, on_sync_due, SPOOLER_SYNC_MS, RETRY_MS);
	}
	if (run->capacity == SPOOLER_RUN_BYTES && spooler->run_count <= USUAL_RUNS)
		list_append(&spooler->spare, &run->link);
	else
		free_run(spooler, run);
}

static void after_write(uv_work_t *work, int status)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write_work);

	(void)status;
	spooler->writing = false;
	spooler->disk_free_bytes = spooler->run_free_bytes;
	if (spooler->run_error && !spooler->error)
		log_error("cannot write the spool in %s: %s; senders wait while this is retried",
			  spooler->state_dir, strerror(-spooler->run_error));
	else if (!spooler->run_error && spooler->error)
		log_info("the spool is being written again");
	spooler->error = spooler->run_error;
	if (spooler->error) {
		uv_timer_start(&spooler->retry_timer, on_retry, RETRY_MS, 0);
	} else {
		retire(spooler);
		start_writing(spooler);
	}
	spooler->on_progress(spooler);
}

static void queue_filling(struct spooler *spooler)
{
	struct spool_run *run = spooler->filling;

	memcpy(spooler->last_page, run->pages + pages_round_down(run->len), run->len % PAGE_BYTES);
	list_append(&spooler->queue, &run->link);
	spooler->waiting_bytes += run->capacity - run->len;
	spooler->filling = NULL;
	spooler->wants_flush = false;
}

static void start_writing(struct spooler *spooler)
{
	if (!spooler->run && list_is_empty(&spooler->queue) && spooler->wants_flush)
		queue_filling(spooler);
	if (!spooler->run && !list_is_empty(&spooler->queue)) {
		spooler->run = first_run(&spooler->queue);
		list_remove(&spooler->run->link);
		spooler->waiting_bytes -= spooler->run->capacity;
	}
	if (spooler->run && !spooler->writing) {
		spooler->writing = true;
		uv_queue_work(spooler->retry_timer.loop, &spooler->write_work, write_run,
			      after_write);
	}
}

static void start_filling(struct spooler *spooler, const struct spooled_block *block, size_t size)
{
	size_t kept = block->offset % PAGE_BYTES,
	       capacity = MAX(pages_round_up(kept + size), SPOOLER_RUN_BYTES);
	struct spool_run *run;

	if (capacity > SPOOLER_RUN_BYTES)
		free_runs(spooler, &spooler->spare);
	if (list_is_empty(&spooler->spare)) {
		run = must_alloc(sizeof(*run));
		*run = (struct spool_run){ .pages = must_map(capacity), .capacity = capacity };
		list_init(&run->link);
		spooler->run_count++;
	} else {
		run = first_run(&spooler->spare);
		list_remove(&run->link);
	}
	run->segment = block->segment;
	run->offset = block->offset;
	run->wants_sync = false;
	run->len = kept;
	memcpy(run->pages, spooler->last_page, kept);
	spooler->waiting_bytes += kept;
	spooler->filling = run;
}

void spooler_add(struct spooler *spooler, const struct spooled_block *block)
{
	size_t size = block->head.len + block->events.len;
	struct spool_run *run = spooler->filling;

	if (run && (run->segment != block->segment || size > run->capacity - run->len))
		queue_filling(spooler);
	if (!spooler->filling)
		start_filling(spooler, block, size);
	run = spooler->filling;
	put_bytes(put_bytes(run->pages + run->len, block->head.data, block->head.len),
		  block->events.data, block->events.len);
	run->len += size;
	run->wants_sync |= block->wants_sync;
	run->block_count = ++spooler->added_count;
	spooler->waiting_bytes += size;
	if (!spooler->error)
		start_writing(spooler);
}

void spooler_flush(struct spooler *spooler)
{
	spooler->wants_flush = spooler->filling;
	if (!spooler->error)
		start_writing(spooler);
}

void spooler_close(struct spooler *spooler)
{
	uv_close((uv_handle_t *)&spooler->retry_timer, NULL);
	uv_close((uv_handle_t *)&spooler->sync_timer, NULL);
	if (spooler->run)
		free_run(spooler, spooler->run);
	if (spooler->filling)
		free_run(spooler, spooler->filling);
	free_runs(spooler, &spooler->queue);
	free_runs(spooler, &spooler->spare);
	close_file(spooler);
}
