#include "lib/fleet/announcement_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/units.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

#define FILE_NS (30 * NS_PER_SECOND)
#define FILE_BYTES (16 * MiB)
/* Ten minutes at ANNOUNCEMENT_MAX_RATE. */
#define MAX_LOG_BYTES (256 * MiB)
/* A serial is the file's number, and in these bits the offset after the entry. */
#define OFFSET_BITS 32

struct stored_head {
	uint64_t segment;
	struct stream_position position;
};

static uint64_t last_number(const char *state_dir)
{
	struct store_listing files;

	store_list(state_dir, STORE_ANNOUNCED, &files);

	uint64_t last = files.count ? files.numbers[files.count - 1] : 0;

	free(files.numbers);
	return last;
}

static int write_entry(struct announcement_log *log, const char *path,
		       const struct announced *entry)
{
	struct stored_head head = { entry->segment, entry->position };
	struct buffer metadata = { 0 }, block = { 0 };
	int fd = open(path, O_WRONLY | O_CLOEXEC | (log->bytes ? 0 : O_CREAT | O_EXCL), 0600);

	if (fd < 0)
		return -errno;
	buffer_append_str(&metadata, STR_OF_VALUE(head));
	buffer_append_str(&metadata, entry->ids);
	block_make_head(&block, NULL, NULL,
			(struct block){ .arrival_ns = entry->arrival_ns,
					.metadata = buffer_str(&metadata) });

	int err = file_write_at(fd, block.data, block.len, log->bytes);

	if (!err && fdatasync(fd) < 0)
		err = -errno;
	if (!err && !log->bytes)
		err = file_sync_name(path);
	log->bytes += block.len;
	close(fd);
	buffer_free(&metadata);
	buffer_free(&block);
	return err;
}

int announcement_log_append(struct announcement_log *log, const char *state_dir,
			    const struct announced *entry)
{
	if (!log->bytes || log->bytes >= FILE_BYTES ||
	    llabs(entry->arrival_ns - log->opened_ns) >= FILE_NS)
		*log = (struct announcement_log){ MAX(last_number(state_dir), log->number) + 1, 0,
						  entry->arrival_ns };

	char *path = store_path(state_dir, log->number, STORE_ANNOUNCED);
	int err = write_entry(log, path, entry);

	if (err)
		log->bytes = 0;
	free(path);
	return err;
}

void announcement_log_expire(const char *state_dir, int64_t before_ns)
{
	struct store_listing files;
	uint64_t bytes = 0;

	store_list(state_dir, STORE_ANNOUNCED, &files);
	for (size_t i = files.count ? files.count - 1 : 0; i--;) {
		struct stat status = store_status(state_dir, files.numbers[i], STORE_ANNOUNCED);
		char *path = store_path(state_dir, files.numbers[i], STORE_ANNOUNCED);

		bytes += (uint64_t)status.st_size;
		if (bytes > MAX_LOG_BYTES || status.st_mtim.tv_sec + 1 <= before_ns / NS_PER_SECOND)
			unlink(path);
		free(path);
	}
	free(files.numbers);
}

static void read_file(const char *state_dir, uint64_t number, uint64_t offset, announced_fn *take,
		      void *context)
{
	struct block_file file;
	struct block block;
	struct stored_head head;

	block_file_adopt(&file, store_open(state_dir, number, STORE_ANNOUNCED), NULL);
	/* Every live step reads the log, so it should stay in the page cache. */
	fcntl(file.reader.fd, F_SETFL, 0);
	block_file_seek(&file, MIN(offset, file.size), file.size);
	while (block_file_next(&file, &block) && block.metadata.len >= sizeof(head)) {
		memcpy(&head, block.metadata.data, sizeof(head));
		take(context, &(struct announced){ head.segment, head.position, block.arrival_ns,
						   str_after(block.metadata, sizeof(head)),
						   number << OFFSET_BITS | file.offset });
	}
	block_file_close(&file);
}

void announcement_log_read(const char *state_dir, uint64_t after_serial, announced_fn *take,
			   void *context)
{
	uint64_t first = after_serial >> OFFSET_BITS;
	struct store_listing files;

	store_list(state_dir, STORE_ANNOUNCED, &files);
	for (size_t i = 0; i < files.count; i++)
		if (files.numbers[i] >= first)
			read_file(state_dir, files.numbers[i],
				  files.numbers[i] == first ? (uint32_t)after_serial : 0, take,
				  context);
	free(files.numbers);
}

static void note_position(void *position, const struct announced *entry)
{
	*(struct stream_position *)position = entry->position;
}

struct stream_position announcement_log_position(const char *state_dir)
{
	struct stream_position position = { 0 };

	announcement_log_read(state_dir, 0, note_position, &position);
	return position;
}
