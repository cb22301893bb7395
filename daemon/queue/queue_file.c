#include "daemon/queue/queue_file.h"

#include <errno.h>

#include "lib/base/file.h"
#include "lib/spool/block.h"

struct __attribute__((packed)) stored_heads {
	struct block_header block;
	struct record_head record;
};

int64_t record_write(int fd, uint64_t offset, const struct record *record, struct buffer *scratch)
{
	struct buffer block = { 0 };

	scratch->len = 0;
	buffer_append_str(scratch, STR_OF_VALUE(record->head));
	buffer_append_str(scratch, record->body);
	block_make_head(
		&block, NULL, NULL,
		(struct block){ .arrival_ns = record->queued_ns, .metadata = buffer_str(scratch) });

	int64_t bytes = (int64_t)block.len;
	int err = file_write_at(fd, block.data, block.len, offset);

	buffer_free(&block);
	return err ? err : bytes;
}

static int read_exactly(int fd, void *data, size_t len, uint64_t offset)
{
	ssize_t got = file_read_at(fd, data, len, offset);

	return got < 0 ? (int)got : (size_t)got < len ? -EBADMSG : 0;
}

int record_read(int fd, uint64_t offset, uint64_t end, struct record *record,
		struct buffer *content)
{
	struct stored_heads heads;
	struct block block;
	int err = read_exactly(fd, &heads, sizeof(heads), offset);

	*record = (struct record){ 0 };
	if (err)
		return err;

	struct block_header header = heads.block;
	int64_t size = block_size(&header);

	if (size < (int64_t)sizeof(heads) || offset + (uint64_t)size > end)
		return -EBADMSG;
	*record = (struct record){ .head = heads.record,
				   .queued_ns = header.arrival_ns,
				   .stored_bytes = (uint64_t)size };
	if (!content)
		return 0;
	content->len = 0;
	if ((err = read_exactly(fd, buffer_room(content, (size_t)size), (size_t)size, offset)))
		return err;
	content->len = (size_t)size;
	record->body = str_after(buffer_str(content), sizeof(heads));
	return block_open(buffer_str(content), &block);
}

uint64_t queue_file_read_mark(int fd)
{
	uint64_t mark[2];

	if (read_exactly(fd, mark, sizeof(mark), 0) || mark[0] != ~mark[1])
		return QUEUE_MARK_BYTES;
	return MAX(mark[0], QUEUE_MARK_BYTES);
}

int queue_file_write_mark(int fd, uint64_t sent_offset)
{
	uint64_t mark[] = { sent_offset, ~sent_offset };

	return file_write_at(fd, mark, sizeof(mark), 0);
}
