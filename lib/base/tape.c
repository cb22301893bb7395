/* The file is a run of pieces, each its length and then whole items. */
#include "lib/base/tape.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/file.h"

void tape_spill(struct tape *tape)
{
	uint64_t offset = tape->file_bytes, len = tape->recent.len;
	int fd = tape->error ? tape->error
		 : offset    ? tape->fd
			     : file_open_scratch(tape->scratch_dir);

	tape->error = fd < 0 ? fd : file_write_at(fd, &len, sizeof(len), offset);
	if (!tape->error)
		tape->error = file_write_at(fd, tape->recent.data, len, offset + sizeof(len));
	tape->recent.len = 0;
	if (tape->error) {
		if (fd >= 0 && !offset)
			close(fd);
		return;
	}
	tape->fd = fd;
	tape->file_bytes += sizeof(len) + len;
}

uint64_t tape_place(const struct tape *tape)
{
	return tape->file_bytes + sizeof(uint64_t) + tape->recent.len;
}

int tape_copy(const struct tape *tape, uint64_t place, size_t len, struct buffer *out)
{
	if (tape->error)
		return tape->error;

	char *room = buffer_room(out, len);

	if (place > tape->file_bytes)
		memcpy(room, tape->recent.data + (place - tape->file_bytes - sizeof(uint64_t)),
		       len);
	else if (file_read_at(tape->fd, room, len, place) != (ssize_t)len)
		return -EIO;
	out->len += len;
	return 0;
}

static int play_file(const struct tape *tape, tape_reader *reader, void *context)
{
	struct buffer piece = { 0 };
	int err = 0;

	for (uint64_t offset = 0, len = 0; offset < tape->file_bytes && !err;
	     offset += sizeof(len) + len) {
		piece.len = 0;
		err = file_read_at(tape->fd, &len, sizeof(len), offset) == sizeof(len)
			      ? tape_copy(tape, offset + sizeof(len), len, &piece)
			      : -EIO;
		if (!err)
			reader(context, &piece);
	}
	buffer_free(&piece);
	return err;
}

int tape_play(struct tape *tape, tape_reader *reader, void *context)
{
	struct tape played = *tape;

	*tape = (struct tape){ .scratch_dir = played.scratch_dir };

	int err = played.error || !reader ? played.error : play_file(&played, reader, context);

	if (reader && !err && played.recent.len)
		reader(context, &played.recent);
	if (played.file_bytes)
		close(played.fd);
	buffer_free(&played.recent);
	return err;
}
