/* daemon/spooler.h: writes blocks to the spool, in order and off the loop thread.
 *
 * A block that cannot be written stays first in the queue and is tried again. */
#pragma once

#include <limits.h>
#include <uv.h>

#include "daemon/list.h"
#include "lib/base/buffer.h"
#include "lib/base/pages.h"

/* With the time that a sync takes, a power cut loses at most 5 s. */
#define SPOOLER_SYNC_MS 4000

struct spooled_block {
	struct list link;
	uint64_t segment, offset;
	struct buffer head, events;
	bool wants_sync; /* it counts as written only once it would survive a power cut */
};

struct spooler {
	char state_dir[PATH_MAX]; /* a copy, since a sync may outlast any configuration */
	/* Set this before spooler_init(). */
	void (*on_progress)(struct spooler *spooler); /* after a write, or a failure to */

	uint64_t added_count, written_count; /* blocks */
	uint64_t written_segment; /* of the last one written: all before it are complete */
	size_t queued_bytes;
	int error;                /* of the last try */
	uint64_t disk_free_bytes; /* after the last write */

	struct list queue, spare;
	size_t spare_count;
	uv_timer_t retry_timer, sync_timer;
	uv_work_t write_work, sync_work;
	bool writing, syncing;
	uint64_t first_unsynced, sync_from, sync_to; /* segments */

	/* The worker's, while `writing`. */
	struct spooled_block *batch[16];
	size_t batch_count;
	int batch_error;
	uint64_t batch_free_bytes;
	struct page_writer file; /* open while it has pages */
	uint64_t file_segment;
	bool is_name_synced;
};

void spooler_init(struct spooler *spooler, uv_loop_t *loop, const char *state_dir);
/* An empty block to fill in and add. */
struct spooled_block *spooler_new_block(struct spooler *spooler);
void spooler_add(struct spooler *spooler, struct spooled_block *block);
/* Once nothing is being written: closes its handles and drops what is queued. */
void spooler_close(struct spooler *spooler);
