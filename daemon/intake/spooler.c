#include "daemon/intake/spooler.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/units.h"

/* After a write or a sync that failed. */
#define RETRY_MS 1000
/* One fills while the other is written. */
#define USUAL_BUFFERS 2
/* A further one, as after a rotation, takes little before the senders are made to wait. */
#define EXTRA_BUFFER_BYTES (256 * KiB)
/* After a write this small, the next buffer is in no hurry. */
#define LIGHT_WRITE_BYTES (512 * KiB)

/* Whole blocks of one segment, after what was in their first page already. */
struct write_buffer {
	struct list link;
	uint64_t segment, offset; /* of the first block */
	uint64_t block_count;     /* with all before it */
	char *pages;
	size_t len, capacity;
	bool wants_sync; /* the loop's, also while the buffer is written */
	bool may_join_sync;
};

static void advance(struct spooler *spooler);

static struct write_buffer *first_buffer(struct list *buffers)
{
	return CONTAINER_OF(buffers->next, struct write_buffer, link);
}

static void free_buffer(struct spooler *spooler, struct write_buffer *buffer)
{
	spooler->usual_count -= buffer->capacity == SPOOLER_BUFFER_BYTES;
	list_remove(&buffer->link);
	unmap(buffer->pages, buffer->capacity);
	free(buffer);
}

static void free_buffers(struct spooler *spooler, struct list *buffers)
{
	EACH_IN_LIST(buffer, buffers, struct write_buffer, link)
		free_buffer(spooler, buffer);
}

void spooler_init(struct spooler *spooler, uv_loop_t *loop, struct state_dir *dir,
		  struct spool_position last)
{
	spooler->file = (struct segment_file){ .dir = dir, .fd = -1 };
	spooler->disk_free_bytes = spooler->write.free_bytes = UINT64_MAX;
	list_init(&spooler->queue);
	list_init(&spooler->spare);
	spooler->write.worker = worker_new(loop, "spool write");
	spooler->sync.worker = worker_new(loop, "spool sync");
	worker_start(spooler->write.worker);
	worker_start(spooler->sync.worker);
	uv_timer_init(loop, &spooler->retry_timer);
	uv_timer_init(loop, &spooler->sync_timer);
	spooler->is_sealed = !last.segment || segment_file_open(&spooler->file, last.segment) < 0;
	if (spooler->is_sealed)
		return;
	spooler->written = last;
	file_read_at(spooler->file.fd, spooler->last_page, PAGE_BYTES,
		     pages_round_down(last.offset));
}

static void write_buffer(struct task *task)
{
	struct spooler *spooler = CONTAINER_OF(task, struct spooler, write.task);
	struct segment_file *file = &spooler->file;
	const struct write_buffer *buffer = spooler->buffer;
	int err = spooler->is_sealed ? segment_file_open(file, buffer->segment) : 0;
	struct statvfs disk;

	/* A segment that is taken up again may end in half a block. */
	if (!err && spooler->write.starts_file && ftruncate(file->fd, (off_t)buffer->offset) < 0)
		err = -errno;
	if (!err)
		err = pages_write(file->fd, buffer->pages, buffer->len,
				  pages_round_down(buffer->offset));
	if (!err && fstatvfs(file->fd, &disk) == 0 && disk.f_blocks)
		spooler->write.free_bytes = disk.f_bavail * disk.f_frsize;
	spooler->write.error = err;
	if (!err && spooler->write.also_syncs)
		spooler->sync.error = segment_file_sync(file, true);
}

static void sync_file(struct task *task)
{
	struct spooler *spooler = CONTAINER_OF(task, struct spooler, sync.task);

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
	free_buffers(spooler, &spooler->spare);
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
	struct write_buffer *buffer = spooler->buffer;

	spooler->buffer = NULL;
	spooler->written =
		(struct spool_position){ buffer->block_count, buffer->segment,
					 pages_round_down(buffer->offset) + buffer->len };
	spooler->wants_sync |= buffer->wants_sync;
	spooler->is_sealed = false;

	uint64_t sync_ms = spooler->syncs_soon ? SPOOLER_SOON_SYNC_MS : SPOOLER_SYNC_MS;

	if (!uv_is_active((uv_handle_t *)&spooler->sync_timer) ||
	    uv_timer_get_due_in(&spooler->sync_timer) > sync_ms)
		uv_timer_start(&spooler->sync_timer, on_sync_due, sync_ms, 0);
	if (buffer->capacity == SPOOLER_BUFFER_BYTES && spooler->usual_count <= USUAL_BUFFERS)
		list_append(&spooler->spare, &buffer->link);
	else
		free_buffer(spooler, buffer);
}

static void begin_sync(struct spooler *spooler, bool seals);
static void after_sync(struct task *task);

static void after_write(struct task *task)
{
	struct spooler *spooler = CONTAINER_OF(task, struct spooler, write.task);

	spooler->write.is_busy = false;
	spooler->disk_free_bytes = spooler->write.free_bytes;
	if (spooler->write.error || !spooler->needs_repair)
		set_error(spooler, spooler->write.error);
	if (!spooler->write.error)
		retire(spooler);
	if (spooler->write.also_syncs && !spooler->write.error) {
		begin_sync(spooler, false);
		after_sync(&spooler->sync.task);
		return;
	}
	advance(spooler);
	spooler->on_progress(spooler);
}

static void after_sync(struct task *task)
{
	struct spooler *spooler = CONTAINER_OF(task, struct spooler, sync.task);
	int err = spooler->sync.error;

	spooler->sync.is_busy = false;
	spooler->needs_repair = err;
	spooler->has_lost_blocks = err == -EBADMSG;
	if (err == -ESTALE && !spooler->sync.repairs)
		log_warning("the spool in %s was removed or renamed, and is made again",
			    spooler->file.dir->path);
	else if (err || (spooler->sync.repairs && !spooler->write.error))
		set_error(spooler, err);
	if (!err) {
		/* A pass starts now, and pages that were just freed are the cheapest for it. */
		if (spooler->sync.target.segment != spooler->synced.segment &&
		    spooler->synced.segment)
			free_buffers(spooler, &spooler->spare);
		spooler->synced = spooler->sync.target;
		if (spooler->sync.seals)
			spooler->is_sealed = true;
	}
	advance(spooler);
	spooler->on_progress(spooler);
}

static void queue_filling(struct spooler *spooler)
{
	struct write_buffer *buffer = spooler->filling;

	memcpy(spooler->last_page, buffer->pages + pages_round_down(buffer->len),
	       buffer->len % PAGE_BYTES);
	list_append(&spooler->queue, &buffer->link);
	spooler->waiting_bytes += buffer->capacity - buffer->len;
	spooler->filling = NULL;
	spooler->wants_flush = false;
}

static void take_next_buffer(struct spooler *spooler)
{
	if (list_is_empty(&spooler->queue) && spooler->wants_flush)
		queue_filling(spooler);
	if (list_is_empty(&spooler->queue))
		return;
	spooler->buffer = first_buffer(&spooler->queue);
	list_remove(&spooler->buffer->link);
	spooler->waiting_bytes -= spooler->buffer->capacity;
}

static bool has_unsynced(const struct spooler *spooler)
{
	return memcmp(&spooler->written, &spooler->synced, sizeof(spooler->synced)) != 0;
}

static void begin_sync(struct spooler *spooler, bool seals)
{
	spooler->wants_sync = false;
	spooler->sync.is_busy = true;
	spooler->sync.seals = seals;
	spooler->sync.repairs = spooler->needs_repair;
	spooler->sync.has_new_bytes = has_unsynced(spooler);
	spooler->sync.target = spooler->written;
}

static void start_sync(struct spooler *spooler, bool seals)
{
	begin_sync(spooler, seals);
	worker_submit(spooler->sync.worker, &spooler->sync.task, sync_file, after_sync);
}

static void start_write(struct spooler *spooler)
{
	spooler->write.is_busy = true;
	spooler->write.starts_file = spooler->is_sealed || !spooler->written.block_count;
	spooler->write.also_syncs = spooler->buffer->may_join_sync &&
				    spooler->buffer->len <= LIGHT_WRITE_BYTES &&
				    !spooler->sync.is_busy && list_is_empty(&spooler->queue);
	worker_submit(spooler->write.worker, &spooler->write.task, write_buffer, after_write);
}

static void advance(struct spooler *spooler)
{
	if (!spooler->buffer)
		take_next_buffer(spooler);

	bool may_retry =
		!uv_is_active((uv_handle_t *)&spooler->retry_timer) && !spooler->has_lost_blocks;
	bool must_seal = spooler->buffer && !spooler->is_sealed &&
			 spooler->buffer->segment != spooler->written.segment;

	if (spooler->needs_repair || must_seal) {
		if (!spooler_is_busy(spooler) && may_retry)
			start_sync(spooler, must_seal);
		return;
	}
	bool is_syncing =
		spooler->sync.is_busy || (spooler->write.is_busy && spooler->write.also_syncs);

	if (spooler->wants_sync && !is_syncing && has_unsynced(spooler))
		start_sync(spooler, false);
	spooler->wants_sync &= has_unsynced(spooler);
	if (spooler->buffer && !spooler->write.is_busy && may_retry)
		start_write(spooler);
}

static void start_filling(struct spooler *spooler, const struct spooled_block *block, size_t size)
{
	size_t kept = block->offset % PAGE_BYTES;
	size_t capacity = MAX(pages_round_up(kept + size), spooler->usual_count < USUAL_BUFFERS
								   ? SPOOLER_BUFFER_BYTES
								   : EXTRA_BUFFER_BYTES);
	struct write_buffer *buffer;

	if (capacity > SPOOLER_BUFFER_BYTES)
		free_buffers(spooler, &spooler->spare);
	if (list_is_empty(&spooler->spare)) {
		buffer = must_alloc(sizeof(*buffer));
		*buffer =
			(struct write_buffer){ .pages = must_map(capacity), .capacity = capacity };
		list_init(&buffer->link);
		spooler->usual_count += capacity == SPOOLER_BUFFER_BYTES;
	} else {
		buffer = first_buffer(&spooler->spare);
		list_remove(&buffer->link);
	}
	buffer->segment = block->segment;
	buffer->offset = block->offset;
	buffer->wants_sync = buffer->may_join_sync = false;
	buffer->len = kept;
	memcpy(buffer->pages, spooler->last_page, kept);
	spooler->waiting_bytes += kept;
	spooler->filling = buffer;
}

void spooler_add(struct spooler *spooler, const struct spooled_block *block)
{
	size_t size = block->head.len + block->events.len;
	struct write_buffer *buffer = spooler->filling;

	if (buffer && (buffer->segment != block->segment || size > buffer->capacity - buffer->len))
		queue_filling(spooler);
	if (!spooler->filling)
		start_filling(spooler, block, size);
	buffer = spooler->filling;

	char *events = put_bytes(buffer->pages + buffer->len, block->head.data, block->head.len);

	if (block->may_destroy_events)
		pages_move(events, (char *)block->events.data, block->events.len);
	else
		put_bytes(events, block->events.data, block->events.len);
	buffer->len += size;

	buffer->block_count = ++spooler->added_count;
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
		CONTAINER_OF(spooler->queue.previous, struct write_buffer, link)->wants_sync = true;
	else if (spooler->buffer)
		spooler->buffer->wants_sync = true;
	else
		spooler->wants_sync = true;
	spooler_flush(spooler);
}

void spooler_sync_joined(struct spooler *spooler)
{
	if (spooler->filling)
		spooler->filling->may_join_sync = true;
	spooler_sync(spooler);
}

size_t spooler_backlog_bytes(const struct spooler *spooler)
{
	if (!spooler->buffer)
		return 0;
	return spooler->waiting_bytes + MAX(spooler->buffer->capacity, SPOOLER_BUFFER_BYTES) -
	       SPOOLER_BUFFER_BYTES;
}

uint64_t spooler_waiting_ms(const struct spooler *spooler)
{
	return MAX(worker_busy_ms(spooler->write.worker), worker_busy_ms(spooler->sync.worker));
}

const char *spooler_failure(const struct spooler *spooler, struct error *error)
{
	uint64_t waiting_ms = spooler_waiting_ms(spooler);

	if (waiting_ms < WORKER_HUNG_MS)
		return spooler->error ? strerror(-spooler->error) : NULL;
	error_set(error, -ETIMEDOUT, "the disk of %s hangs: it has not answered for %s",
		  spooler->file.dir->path,
		  format_duration((int64_t)(waiting_ms / 1000) * NS_PER_SECOND).text);
	return error->text;
}

void spooler_close(struct spooler *spooler)
{
	worker_close(spooler->write.worker);
	worker_close(spooler->sync.worker);
	uv_close((uv_handle_t *)&spooler->retry_timer, NULL);
	uv_close((uv_handle_t *)&spooler->sync_timer, NULL);
	if (spooler->buffer)
		free_buffer(spooler, spooler->buffer);
	if (spooler->filling)
		free_buffer(spooler, spooler->filling);
	free_buffers(spooler, &spooler->queue);
	free_buffers(spooler, &spooler->spare);
	segment_file_close(&spooler->file);
}
