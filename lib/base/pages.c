#include "lib/base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

static uint64_t round_down(uint64_t bytes)
{
	return bytes / PAGE_BYTES * PAGE_BYTES;
}

static uint64_t round_up(uint64_t bytes)
{
	return round_down(bytes + PAGE_BYTES - 1);
}

static bool go_direct(int fd)
{
	return fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

void page_writer_open(struct page_writer *writer, int fd, uint64_t offset, bool direct)
{
	*writer = (struct page_writer){ .fd = fd,
					.pages = must_map(PAGE_RUN_BYTES),
					.len = offset % PAGE_BYTES,
					.offset = round_down(offset) };

	ssize_t got = file_read_at(fd, writer->pages, writer->len, writer->offset);

	if (got != (ssize_t)writer->len)
		writer->error = got < 0 ? (int)got : -EIO;
	else if (offset && lseek(fd, (off_t)offset, SEEK_SET) < 0)
		writer->error = -errno;
	writer->direct = direct && go_direct(fd);
	if (!writer->direct) {
		writer->offset = offset;
		writer->len = 0;
	}
}

int page_writer_commit(struct page_writer *writer)
{
	size_t len = writer->len, done = writer->direct ? round_down(len) : len;

	if (writer->direct)
		memset(writer->pages + len, 0, round_up(len) - len);
	if (!writer->error)
		writer->error = writer->direct ? file_write_at(writer->fd, writer->pages,
							       round_up(len), writer->offset)
					       : file_write(writer->fd, writer->pages, len);
	writer->offset += done;
	writer->len -= done;
	memmove(writer->pages, writer->pages + done, writer->len);
	return writer->error;
}

void page_writer_append(struct page_writer *writer, const void *data, size_t len)
{
	for (const char *at = data; len;) {
		/* In the cache, runs that end at multiples of their size get its largest pages. */
		size_t used = writer->direct ? writer->len
					     : (writer->offset + writer->len) % PAGE_RUN_BYTES;
		size_t room = PAGE_RUN_BYTES - used, part = MIN(len, room);

		memcpy(writer->pages + writer->len, at, part);
		writer->len += part;
		at += part;
		len -= part;
		if (part == room)
			page_writer_commit(writer);
	}
}

int page_writer_finish(struct page_writer *writer)
{
	if (!page_writer_commit(writer) && writer->direct &&
	    ftruncate(writer->fd, (off_t)(writer->offset + writer->len)) < 0)
		writer->error = -errno;
	page_writer_free(writer);
	return writer->error;
}

void page_writer_free(struct page_writer *writer)
{
	unmap(writer->pages, PAGE_RUN_BYTES);
	writer->pages = NULL;
}

void page_reader_open(struct page_reader *reader, int fd)
{
	*reader = (struct page_reader){ .fd = fd };
	go_direct(fd);
}

/* Moves the window to start at `start`, keeping the whole pages it already has from there. */
static int slide(struct page_reader *reader, uint64_t start, size_t len)
{
	uint64_t end = reader->offset + round_down(reader->len);
	size_t kept = start >= reader->offset && start < end ? end - start : 0;
	size_t capacity = MAX(round_up(len), 2 * PAGE_RUN_BYTES);
	char *pages = capacity == reader->capacity ? reader->pages : must_map(capacity);
	ssize_t got;

	kept = MIN(kept, capacity);
	if (kept)
		memmove(pages, reader->pages + (start - reader->offset), kept);
	if (pages != reader->pages)
		page_reader_free(reader);
	*reader = (struct page_reader){ reader->fd, pages, kept, capacity, start };

	size_t wanted = MIN(capacity - kept, MAX(round_up(len) - kept, PAGE_RUN_BYTES));

	do
		got = pread(reader->fd, pages + kept, wanted, (off_t)(start + kept));
	while (got < 0 && errno == EINTR);
	reader->len += (size_t)MAX(got, 0);
	return got < 0 ? -errno : 0;
}

int page_reader_get(struct page_reader *reader, uint64_t offset, size_t len, struct str *bytes)
{
	int err = 0;

	if (offset < reader->offset || offset + len > reader->offset + reader->len)
		err = slide(reader, round_down(offset), offset % PAGE_BYTES + len);

	size_t skipped = MIN(offset - reader->offset, reader->len);

	*bytes = (struct str){ reader->pages + skipped, MIN(len, reader->len - skipped) };
	return err;
}

void page_reader_free(struct page_reader *reader)
{
	unmap(reader->pages, reader->capacity);
	reader->pages = NULL;
}
