/* The scratch file has a record for each flush: a 64-bit length, then whole items. */
#include "lib/base/spill.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/file.h"

void spill_flush(struct spill *spill)
{
	uint64_t offset = spill->file_bytes, len = spill->recent.len;
	int fd = spill->error ? spill->error
		 : offset     ? spill->fd
			      : file_open_scratch(spill->scratch_dir);

	spill->error = fd < 0 ? fd : file_write_at(fd, &len, sizeof(len), offset);
	if (!spill->error)
		spill->error = file_write_at(fd, spill->recent.data, len, offset + sizeof(len));
	spill->recent.len = 0;
	if (spill->error) {
		if (fd >= 0 && !offset)
			close(fd);
		return;
	}
	spill->fd = fd;
	spill->file_bytes += sizeof(len) + len;
}

uint64_t spill_offset(const struct spill *spill)
{
	return spill->file_bytes + sizeof(uint64_t) + spill->recent.len;
}

int spill_copy(const struct spill *spill, uint64_t offset, size_t len, struct buffer *out)
{
	if (spill->error)
		return spill->error;

	char *room = buffer_room(out, len);

	if (offset > spill->file_bytes)
		memcpy(room, spill->recent.data + (offset - spill->file_bytes - sizeof(uint64_t)),
		       len);
	else if (file_read_at(spill->fd, room, len, offset) != (ssize_t)len)
		return -EIO;
	out->len += len;
	return 0;
}

static int replay_file(const struct spill *spill, spill_reader *reader, void *context)
{
	struct buffer record = { 0 };
	int err = 0;

	for (uint64_t offset = 0, len = 0; offset < spill->file_bytes && !err;
	     offset += sizeof(len) + len) {
		record.len = 0;
		err = file_read_at(spill->fd, &len, sizeof(len), offset) == sizeof(len)
			      ? spill_copy(spill, offset + sizeof(len), len, &record)
			      : -EIO;
		if (!err)
			reader(context, &record);
	}
	buffer_free(&record);
	return err;
}

int spill_replay(struct spill *spill, spill_reader *reader, void *context)
{
	struct spill replayed = *spill;

	*spill = (struct spill){ .scratch_dir = replayed.scratch_dir };

	int err = replayed.error || !reader ? replayed.error
					    : replay_file(&replayed, reader, context);

	if (reader && !err && replayed.recent.len)
		reader(context, &replayed.recent);
	if (replayed.file_bytes)
		close(replayed.fd);
	buffer_free(&replayed.recent);
	return err;
}
