#include "lib/base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* The first read is small, since many callers want only a file's first block. */
#define FIRST_READ_BYTES (16 * KiB)
#define MOVE_STEP_BYTES (256 * KiB)

void pages_move(char *to, char *from, size_t len)
{
	size_t at = MIN(len, -(uintptr_t)from % PAGE_BYTES);

	memcpy(to, from, at);
	for (size_t part; (part = MIN(len - at, MOVE_STEP_BYTES)); at += part) {
		memcpy(to + at, from + at, part);
		madvise(from + at, pages_round_down(part), MADV_DONTNEED);
	}
}

bool pages_go_direct(int fd)
{
	return fcntl(fd, F_SETFL, O_DIRECT) == 0;
}

int pages_write(int fd, char *pages, size_t len, uint64_t offset)
{
	memset(pages + len, 0, pages_round_up(len) - len);
	return file_write_at(fd, pages, pages_round_up(len), offset);
}

void page_writer_open(struct page_writer *writer, int fd, char *pages, size_t capacity, bool direct)
{
	*writer = (struct page_writer){ .fd = fd,
					.capacity = capacity,
					.direct = direct && pages_go_direct(fd) };
	writer->pages = pages;
}

int page_writer_commit(struct page_writer *writer)
{
	size_t len = writer->len, done = writer->direct ? pages_round_down(len) : len;

	if (!writer->error)
		writer->error =
			writer->direct ? pages_write(writer->fd, writer->pages, len, writer->offset)
				       : file_write(writer->fd, writer->pages, len);
	writer->offset += done;
	writer->len -= done;
	memmove(writer->pages, writer->pages + done, writer->len);
	return writer->error;
}

void page_writer_append(struct page_writer *writer, const void *data, size_t len)
{
	for (const char *at = data; len;) {
		size_t part = MIN(len, writer->capacity - writer->len);

		memcpy(writer->pages + writer->len, at, part);
		writer->len += part;
		at += part;
		len -= part;
		if (writer->len == writer->capacity)
			page_writer_commit(writer);
	}
}

int page_writer_finish(struct page_writer *writer)
{
	if (!page_writer_commit(writer) && writer->direct &&
	    ftruncate(writer->fd, (off_t)(writer->offset + writer->len)) < 0)
		writer->error = -errno;
	return writer->error;
}

void page_reader_open(struct page_reader *reader, int fd, uint64_t file_bytes)
{
	*reader = (struct page_reader){ .fd = fd, .file_bytes = file_bytes };
	pages_go_direct(fd);
}

/* Moves the window to start at `start`, keeping the whole pages it already has from there. */
static int slide(struct page_reader *reader, uint64_t start, size_t len)
{
	uint64_t end = reader->offset + pages_round_down(reader->len);
	size_t kept = start >= reader->offset && start < end ? end - start : 0;
	size_t usual = MIN(start ? HUGE_PAGE_BYTES : FIRST_READ_BYTES, reader->file_bytes);
	size_t capacity = pages_round_up(MAX(len, usual));
	char *pages = capacity == reader->capacity ? reader->pages : must_map(capacity);
	ssize_t got;

	kept = MIN(kept, capacity);
	if (kept)
		memmove(pages, reader->pages + (start - reader->offset), kept);
	if (pages != reader->pages)
		page_reader_free(reader);
	*reader = (struct page_reader){
		reader->fd, reader->file_bytes, pages, kept, capacity, start
	};
	got = file_read_at(
		reader->fd, pages + kept,
		MIN(capacity - kept,
		    pages_round_up(reader->file_bytes - MIN(start + kept, reader->file_bytes))),
		start + kept);
	reader->len += (size_t)MAX(got, 0);
	return (int)MIN(got, 0);
}

int page_reader_get(struct page_reader *reader, uint64_t offset, size_t len, struct str *bytes)
{
	int err = 0;

	if (offset < reader->offset || offset + len > reader->offset + reader->len)
		err = slide(reader, pages_round_down(offset), offset % PAGE_BYTES + len);

	size_t skipped = MIN(offset - reader->offset, reader->len);

	*bytes = (struct str){ reader->pages + skipped, MIN(len, reader->len - skipped) };
	return err;
}

void page_reader_free(struct page_reader *reader)
{
	unmap(reader->pages, reader->capacity);
	reader->pages = NULL;
}
