/* daemon/intake/spooler.h: writes blocks to the spool, in order and off the loop thread.
 *
 * Blocks gather in a run of pages, which is written when it is full or flushed. A run that cannot
 * be written stays first in the queue and is tried again. */
#pragma once

#include <limits.h>
#include <uv.h>

#include "daemon/base/list.h"
#include "lib/base/pages.h"

/* With the time that a sync takes, a power cut loses at most 5 s. */
#define SPOOLER_SYNC_MS 4000
#define SPOOLER_RUN_BYTES HUGE_PAGE_BYTES

struct spooled_block {
	uint64_t segment, offset;
	struct str head, events;
	bool wants_sync; /* it counts as written only once it would survive a power cut */
};

struct spooler {
	char state_dir[PATH_MAX]; /* a copy, since a sync may outlast any configuration */
	/* Set this before spooler_init(). */
	void (*on_progress)(struct spooler *spooler); /* after a write, or a failure to */

	uint64_t added_count, written_count; /* blocks */
	uint64_t written_segment; /* of the last one written: all before it are complete */
	size_t waiting_bytes;     /* of memory, for what is not being written yet */
	int error;                /* of the last try */
	uint64_t disk_free_bytes; /* after the last write */

	struct spool_run *filling;
	struct list queue, spare;
	size_t run_count;
	bool wants_flush;
	/* A run starts with what the one before left of its last page. */
	char last_page[PAGE_BYTES];
	uv_timer_t retry_timer, sync_timer;
	uv_work_t write_work, sync_work;
	bool writing, syncing;
	uint64_t first_unsynced, sync_from, sync_to; /* segments */

	/* The worker's, while `writing`. */
	struct spool_run *run;
	int run_error, fd;
	uint64_t run_free_bytes, file_segment;
	bool is_name_synced;
};

/* It goes on from `offset` in that segment. */
void spooler_init(struct spooler *spooler, uv_loop_t *loop, const char *state_dir, uint64_t segment,
		  uint64_t offset);
/* Copies the block. */
void spooler_add(struct spooler *spooler, const struct spooled_block *block);
/* Has all blocks so far written, as soon as the disk is free. */
void spooler_flush(struct spooler *spooler);
/* Once nothing is being written: closes its handles and drops what is queued. */
void spooler_close(struct spooler *spooler);

/* The memory that waits for a write to end. */
static inline size_t spooler_backlog_bytes(const struct spooler *spooler)
{
	return spooler->run ? spooler->waiting_bytes : 0;
}
