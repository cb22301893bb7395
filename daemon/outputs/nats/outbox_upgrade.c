#include "daemon/outputs/nats/outbox_upgrade.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/queue/queue_file.h"
#include "lib/base/atomic_file.h"
#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/fleet/batch.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

static int copy_batches(struct block_file *from, int fd, int64_t queued_ns)
{
	struct record record = { .queued_ns = queued_ns };
	struct buffer scratch = { 0 };
	struct batch_header header;
	struct block block;
	int64_t offset = QUEUE_MARK_BYTES, bytes = 0;

	for (; bytes >= 0 && record.head.type != RECORD_END; offset += bytes) {
		bool has_batch = block_file_next(from, &block) &&
				 batch_read_header(block.metadata, &header) == 0;

		record.head = (struct record_head){ has_batch ? RECORD_MESSAGE : RECORD_END,
						    has_batch ? (uint32_t)header.count : 0, 0 };
		record.body = has_batch ? block.metadata : STR("");
		bytes = record_write(fd, (uint64_t)offset, &record, &scratch);
		worker_note_progress();
	}
	buffer_free(&scratch);
	return bytes < 0 ? (int)bytes : from->error;
}

static int upgrade_file(const char *state_dir, uint64_t segment)
{
	char *old_path = store_path(state_dir, segment, STORE_OUTBOX),
	     *path = store_path(state_dir, segment, STORE_BATCHES);
	struct block_file from;
	struct atomic_file to;
	int err = atomic_file_open(&to, path, 0600);

	block_file_open(&from, old_path, NULL);
	if (!err)
		err = copy_batches(&from, to.fd,
				   store_status(state_dir, segment, STORE_OUTBOX).st_mtim.tv_sec *
					   NS_PER_SECOND);
	if (!err && block_file_set_aside_unless_whole(&from, old_path))
		log_error(
			"%s is damaged: the batches that are whole are sent, and the file is kept as *.damaged",
			old_path);
	if (!err)
		err = atomic_file_commit(&to, true);
	if (!err)
		err = file_sync_name(path);
	if (!err && unlink(old_path) < 0)
		err = -errno;
	block_file_close(&from);
	atomic_file_discard(&to);
	free(old_path);
	free(path);
	return err;
}

int outbox_upgrade(const char *state_dir)
{
	struct store_listing files;
	int err = store_list(state_dir, STORE_OUTBOX, &files);

	for (size_t i = 0; i < files.count && !err; i++)
		err = upgrade_file(state_dir, files.numbers[i]);
	free(files.numbers);
	return err;
}
