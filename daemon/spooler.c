#include "daemon/spooler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/log.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/store.h"

#define RETRY_MS 1000
#define USUAL_BLOCK_BYTES (2 * MiB)
#define MAX_SPARE_BLOCKS 2

static void start_writing(struct spooler *spooler);

static struct spooled_block *block_of(struct list *link)
{
	return CONTAINER_OF(link, struct spooled_block, link);
}

void spooler_init(struct spooler *spooler, uv_loop_t *loop, const char *state_dir)
{
	snprintf(spooler->state_dir, sizeof(spooler->state_dir), "%s", state_dir);
	spooler->disk_free_bytes = spooler->batch_free_bytes = UINT64_MAX;
	list_init(&spooler->queue);
	list_init(&spooler->spare);
	uv_timer_init(loop, &spooler->retry_timer);
	uv_timer_init(loop, &spooler->sync_timer);
}

static void close_file(struct spooler *spooler)
{
	if (spooler->file.pages)
		close(spooler->file.fd);
	page_writer_free(&spooler->file);
}

static int open_file(struct spooler *spooler, const struct spooled_block *first)
{
	char *path = store_path(spooler->state_dir, first->segment, STORE_SEGMENT);
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	/* A segment that is taken up again may end in half a block. */
	int err = fd < 0 || ftruncate(fd, (off_t)first->offset) < 0 ? -errno : 0;

	free(path);
	close_file(spooler);
	if (fd >= 0)
		page_writer_open(&spooler->file, fd, first->offset, true);
	spooler->file_segment = first->segment;
	spooler->is_name_synced = false;
	return err;
}

static int sync_file(struct spooler *spooler)
{
	char *path = store_path(spooler->state_dir, spooler->file_segment, STORE_SEGMENT);
	int err = fdatasync(spooler->file.fd) < 0 ? -errno
		  : spooler->is_name_synced       ? 0
						  : file_sync_name(path);

	spooler->is_name_synced = !err;
	free(path);
	return err;
}

/* All blocks of a batch are of one segment. If it fails, the next try starts from its first. */
static void write_batch(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write_work);
	struct statvfs disk;
	bool wants_sync = false;
	int err = 0;

	if (!spooler->file.pages || spooler->file_segment != spooler->batch[0]->segment)
		err = open_file(spooler, spooler->batch[0]);
	for (size_t i = 0; i < spooler->batch_count && !err; i++) {
		const struct spooled_block *block = spooler->batch[i];

		page_writer_append(&spooler->file, block->head.data, block->head.len);
		page_writer_append(&spooler->file, block->events.data, block->events.len);
		wants_sync |= block->wants_sync;
	}
	spooler->batch_error = err ? err : page_writer_commit(&spooler->file);
	if (wants_sync && !spooler->batch_error)
		spooler->batch_error = sync_file(spooler);
	if (spooler->batch_error)
		close_file(spooler);
	else if (fstatvfs(spooler->file.fd, &disk) == 0 && disk.f_blocks)
		spooler->batch_free_bytes = disk.f_bavail * disk.f_frsize;
}

static void sync_segments(uv_work_t *work)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, sync_work);

	for (uint64_t segment = spooler->sync_from; segment <= spooler->sync_to; segment++)
		store_sync_segment(spooler->state_dir, segment);
}

static void after_sync(uv_work_t *work, int status)
{
	(void)status;
	CONTAINER_OF(work, struct spooler, sync_work)->syncing = false;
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

static void free_block(struct spooled_block *block)
{
	list_remove(&block->link);
	buffer_free(&block->head);
	buffer_free(&block->events);
	free(block);
}

static void retire(struct spooler *spooler, struct spooled_block *block)
{
	spooler->written_count++;
	spooler->written_segment = block->segment;
	spooler->queued_bytes -= block->head.len + block->events.len;
	if (!spooler->first_unsynced) {
		spooler->first_unsynced = block->segment;
		uv_timer_start(&spooler->sync_timer, on_sync_due, SPOOLER_SYNC_MS, RETRY_MS);
	}
	if (spooler->spare_count == MAX_SPARE_BLOCKS) {
		free_block(block);
		return;
	}
	buffer_reset(&block->head, USUAL_BLOCK_BYTES / 16);
	buffer_reset(&block->events, USUAL_BLOCK_BYTES);
	/* To the front: the warmest buffer is used next. */
	list_append(spooler->spare.next, &block->link);
	spooler->spare_count++;
}

static void after_write(uv_work_t *work, int status)
{
	struct spooler *spooler = CONTAINER_OF(work, struct spooler, write_work);

	(void)status;
	spooler->writing = false;
	spooler->disk_free_bytes = spooler->batch_free_bytes;
	for (size_t i = 0; i < spooler->batch_count && !spooler->batch_error; i++)
		retire(spooler, spooler->batch[i]);
	if (spooler->batch_error && !spooler->error)
		log_error("cannot write the spool in %s: %s; senders wait while this is retried",
			  spooler->state_dir, strerror(-spooler->batch_error));
	else if (!spooler->batch_error && spooler->error)
		log_info("the spool is being written again");
	spooler->error = spooler->batch_error;
	if (spooler->error)
		uv_timer_start(&spooler->retry_timer, on_retry, RETRY_MS, 0);
	else
		start_writing(spooler);
	spooler->on_progress(spooler);
}

static void start_writing(struct spooler *spooler)
{
	if (spooler->writing || list_is_empty(&spooler->queue))
		return;
	spooler->batch_count = 0;
	for (struct list *link = spooler->queue.next;
	     link != &spooler->queue && spooler->batch_count < COUNT_OF(spooler->batch) &&
	     block_of(link)->segment == block_of(spooler->queue.next)->segment;
	     link = link->next)
		spooler->batch[spooler->batch_count++] = block_of(link);
	spooler->writing = true;
	uv_queue_work(spooler->retry_timer.loop, &spooler->write_work, write_batch, after_write);
}

struct spooled_block *spooler_new_block(struct spooler *spooler)
{
	if (spooler->spare_count) {
		spooler->spare_count--;
		return block_of(spooler->spare.next);
	}

	struct spooled_block *block = must_alloc(sizeof(*block));

	list_init(&block->link);
	return block;
}

void spooler_add(struct spooler *spooler, struct spooled_block *block)
{
	list_append(&spooler->queue, &block->link);
	spooler->added_count++;
	spooler->queued_bytes += block->head.len + block->events.len;
	if (!spooler->error)
		start_writing(spooler);
}

static void free_blocks(struct list *blocks)
{
	EACH_IN_LIST(block, blocks, struct spooled_block, link)
		free_block(block);
}

void spooler_close(struct spooler *spooler)
{
	uv_close((uv_handle_t *)&spooler->retry_timer, NULL);
	uv_close((uv_handle_t *)&spooler->sync_timer, NULL);
	free_blocks(&spooler->queue);
	free_blocks(&spooler->spare);
	close_file(spooler);
}
