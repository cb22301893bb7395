#include "daemon/intake/spooler.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"

/* After a write or a sync that failed. */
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
	bool wants_sync; /* the loop's, also while the run is written */
};

static void advance(struct spooler *spooler);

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

void spooler_init(struct spooler *spooler, uv_loop_t *loop, struct state_dir *dir,
		  struct spool_position last)
{
	spooler->file = (struct segment_file){ .dir = dir, .fd = -1 };
	spooler->disk_free_bytes = spooler->write.free_bytes = UINT64_MAX;
	list_init(&spooler->queue);
	list_init(&spooler->spare);
	uv_timer_init(loop, &spooler->retry_timer);
	uv_timer_init(loop, &spooler->sync_timer);
	spooler->is_sealed = !last.segment || segment_file_open(&spooler->file, last.segment) < 0;
	if (spooler->is_sealed)
		return;
	spooler->written = last;
	file_read_at(spooler->file.fd, spooler->last_page, PAGE_BYTES,
		     pages_round_down(last.offset));
}

static void write_run(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write.work);
	struct segment_file *file = &spooler->file;
	const struct spool_run *run = spooler->run;
	int err = spooler->is_sealed ? segment_file_open(file, run->segment) : 0;
	struct statvfs disk;

	/* A segment that is taken up again may end in half a block. */
	if (!err && spooler->write.starts_file && ftruncate(file->fd, (off_t)run->offset) < 0)
		err = -errno;
	if (!err)
		err = pages_write(file->fd, run->pages, run->len, pages_round_down(run->offset));
	if (!err && fstatvfs(file->fd, &disk) == 0 && disk.f_blocks)
		spooler->write.free_bytes = disk.f_bavail * disk.f_frsize;
	spooler->write.error = err;
}

static void sync_file(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, sync.work);

	spooler->sync.error =
		spooler->sync.repairs
			? segment_file_repair(&spooler->file, spooler->sync.target.offset)
			: segment_file_sync(&spooler->file, spooler->sync.has_new_bytes);
}

static void on_retry(uv_timer_t *timer)
{
	advance(CONTAINER_OF(timer, struct spooler, retry_timer));
}

static void on_sync_due(uv_timer_t *timer)
{
	struct spooler *spooler = CONTAINER_OF(timer, struct spooler, sync_timer);

	/* So that an idle daemon holds none. */
	free_runs(spooler, &spooler->spare);
	spooler->wants_sync = true;
	advance(spooler);
}

static void set_error(struct spooler *spooler, int err)
{
	if (err && !spooler->error)
		log_error("cannot write the spool in %s: %s; senders wait while this is retried",
			  spooler->file.dir->path,
			  err == -EWOULDBLOCK ? "another traced has taken it" : strerror(-err));
	else if (!err && spooler->error)
		log_info("the spool is being written again");
	spooler->error = err;
	if (err)
		uv_timer_start(&spooler->retry_timer, on_retry, RETRY_MS, 0);
}

static void retire(struct spooler *spooler)
{
	struct spool_run *run = spooler->run;

	spooler->run = NULL;
	spooler->written = (struct spool_position){ run->block_count, run->segment,
						    pages_round_down(run->offset) + run->len };
	spooler->wants_sync |= run->wants_sync;
	spooler->is_sealed = false;
	if (!uv_is_active((uv_handle_t *)&spooler->sync_timer))
		uv_timer_start(&spooler->sync_timer, on_sync_due, SPOOLER_SYNC_MS, 0);
	if (run->capacity == SPOOLER_RUN_BYTES && spooler->run_count <= USUAL_RUNS)
		list_append(&spooler->spare, &run->link);
	else
		free_run(spooler, run);
}

static void after_write(uv_work_t *work, int status)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write.work);

	(void)status;
	spooler->write.is_busy = false;
	spooler->disk_free_bytes = spooler->write.free_bytes;
	if (spooler->write.error || !spooler->needs_repair)
		set_error(spooler, spooler->write.error);
	if (!spooler->write.error)
		retire(spooler);
	advance(spooler);
	spooler->on_progress(spooler);
}

static void after_sync(uv_work_t *work, int status)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, sync.work);
	int err = spooler->sync.error;

	(void)status;
	spooler->sync.is_busy = false;
	spooler->needs_repair = err;
	spooler->has_lost_blocks = err == -EBADMSG;
	if (err == -ESTALE && !spooler->sync.repairs)
		log_warning("the spool in %s was removed or renamed, and is made again",
			    spooler->file.dir->path);
	else if (err || (spooler->sync.repairs && !spooler->write.error))
		set_error(spooler, err);
	if (!err) {
		spooler->synced = spooler->sync.target;
		if (spooler->sync.seals)
			spooler->is_sealed = true;
	}
	advance(spooler);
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

static void take_next_run(struct spooler *spooler)
{
	if (list_is_empty(&spooler->queue) && spooler->wants_flush)
		queue_filling(spooler);
	if (list_is_empty(&spooler->queue))
		return;
	spooler->run = first_run(&spooler->queue);
	list_remove(&spooler->run->link);
	spooler->waiting_bytes -= spooler->run->capacity;
}

static bool has_unsynced(const struct spooler *spooler)
{
	return memcmp(&spooler->written, &spooler->synced, sizeof(spooler->synced)) != 0;
}

static void start_sync(struct spooler *spooler, bool seals)
{
	spooler->wants_sync = false;
	spooler->sync.is_busy = true;
	spooler->sync.seals = seals;
	spooler->sync.repairs = spooler->needs_repair;
	spooler->sync.has_new_bytes = has_unsynced(spooler);
	spooler->sync.target = spooler->written;
	uv_queue_work(spooler->sync_timer.loop, &spooler->sync.work, sync_file, after_sync);
}

static void start_write(struct spooler *spooler)
{
	spooler->write.is_busy = true;
	spooler->write.starts_file = spooler->is_sealed || !spooler->written.block_count;
	uv_queue_work(spooler->sync_timer.loop, &spooler->write.work, write_run, after_write);
}

static void advance(struct spooler *spooler)
{
	if (!spooler->run)
		take_next_run(spooler);

	bool may_retry =
		!uv_is_active((uv_handle_t *)&spooler->retry_timer) && !spooler->has_lost_blocks;
	bool must_seal = spooler->run && !spooler->is_sealed &&
			 spooler->run->segment != spooler->written.segment;

	if (spooler->needs_repair || must_seal) {
		if (!spooler_is_busy(spooler) && may_retry)
			start_sync(spooler, must_seal);
		return;
	}
	if (spooler->wants_sync && !spooler->sync.is_busy && has_unsynced(spooler))
		start_sync(spooler, false);
	spooler->wants_sync &= has_unsynced(spooler);
	if (spooler->run && !spooler->write.is_busy && may_retry)
		start_write(spooler);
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

	run->block_count = ++spooler->added_count;
	spooler->waiting_bytes += size;
	advance(spooler);
}

void spooler_flush(struct spooler *spooler)
{
	spooler->wants_flush = spooler->filling;
	advance(spooler);
}

void spooler_sync(struct spooler *spooler)
{
	if (spooler->filling)
		spooler->filling->wants_sync = true;
	else if (!list_is_empty(&spooler->queue))
		CONTAINER_OF(spooler->queue.previous, struct spool_run, link)->wants_sync = true;
	else if (spooler->run)
		spooler->run->wants_sync = true;
	else
		spooler->wants_sync = true;
	spooler_flush(spooler);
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
	segment_file_close(&spooler->file);
}
