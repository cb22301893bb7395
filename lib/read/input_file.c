#include "lib/read/input_file.h"

#include <errno.h>
#include <zlib.h>

#include "lib/base/utf8.h"

void input_file_open(struct input_file *file, int fd)
{
	*file = (struct input_file){ .gzip = gzdopen(fd, "rb") };
	gzbuffer(file->gzip, 32 * KiB);
}

static ssize_t read_unpacked(struct input_file *file, char *data, size_t room)
{
	int len = gzread(file->gzip, data, (unsigned)room), code;

	gzerror(file->gzip, &code);
	file->cut_short = code == Z_BUF_ERROR;
	if (len < 0)
		file->error = code == Z_ERRNO ? strerror(errno) : "the gzip data is damaged";
	return len;
}

static ssize_t read_utf16(struct input_file *file, char *data, size_t room)
{
	struct buffer *wide = &file->wide;
	size_t wanted = room / 2, left = room;
	ssize_t got = wide->len < wanted
			      ? read_unpacked(file, buffer_room(wide, wanted), wanted - wide->len)
			      : 0;
	char *from = wide->data;

	if (got < 0)
		return got;
	wide->len += (size_t)got;

	size_t unread = wide->len;

	if (iconv(file->from_utf16, &from, &unread, &data, &left) == (size_t)-1 &&
	    errno == EILSEQ && left == room) {
		file->error = "the UTF-16 text is malformed";
		return -1;
	}
	buffer_consume(wide, wide->len - unread);
	return (ssize_t)(room - left);
}

ssize_t input_file_read(struct input_file *file, char *data, size_t room)
{
	if (file->is_utf16)
		return read_utf16(file, data, room);

	ssize_t len = read_unpacked(file, data, room);
	struct str head = { data, file->started || len < 0 ? 0 : (size_t)len };

	file->started = true;
	if (str_starts_with(head, "\xff\xfe") || str_starts_with(head, "\xfe\xff")) {
		file->is_utf16 = true;
		file->from_utf16 = iconv_open("UTF-8", "UTF-16");
		buffer_append_str(&file->wide, head);
		return read_utf16(file, data, room);
	}
	if (str_starts_with(head, UTF8_BOM)) {
		len -= (ssize_t)strlen(UTF8_BOM);
		memmove(data, data + strlen(UTF8_BOM), (size_t)len);
	}
	return len;
}

bool input_file_is_uncompressed(const struct input_file *file)
{
	return gzdirect(file->gzip) && !file->is_utf16;
}

uint64_t input_file_offset(const struct input_file *file)
{
	z_off_t offset = gzoffset(file->gzip);

	return offset < 0 ? (uint64_t)gztell(file->gzip) : (uint64_t)offset;
}

void input_file_close(struct input_file *file)
{
	gzclose(file->gzip);
	if (file->is_utf16)
		iconv_close(file->from_utf16);
	buffer_free(&file->wide);
}
