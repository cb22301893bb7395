/* lib/base/pages.h: writes and reads a file in large blocks that are aligned to pages.
 *
 * Such blocks are the cheapest to pass through the page cache, and direct I/O (O_DIRECT) requires
 * them. Direct I/O suits data that must reach the disk anyway: it takes a tenth of the CPU, and
 * evicts nothing that the traced services have cached. A file system without it uses the cache. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

#define PAGE_BYTES (4 * KiB)
/* A huge page costs one page fault, and is written to the disk in one request. */
#define HUGE_PAGE_BYTES (2 * MiB)

static inline uint64_t pages_round_down(uint64_t bytes)
{
	return bytes / PAGE_BYTES * PAGE_BYTES;
}

static inline uint64_t pages_round_up(uint64_t bytes)
{
	return pages_round_down(bytes + PAGE_BYTES - 1);
}

/* Copies `len` bytes, and frees the pages of `from` as it goes, so that the bytes are never
 * resident twice. What `from` holds afterwards is undefined. */
void pages_move(char *to, char *from, size_t len);

bool pages_go_direct(int fd);
/* Pads the last page with zeros, and writes all pages. Returns 0 or a negative errno. */
int pages_write(int fd, char *pages, size_t len, uint64_t offset);

/* The first error is stored, and later bytes are dropped. */
struct page_writer {
	int fd; /* borrowed */
	int error;
	bool direct;
	char *pages; /* borrowed */
	size_t len, capacity;
	uint64_t offset; /* of `pages` in the file */
};

/* Each request to the disk costs as much as copying hundreds of kilobytes, so `capacity` should be
 * large. */
void page_writer_open(struct page_writer *writer, int fd, char *pages, size_t capacity,
		      bool direct);
void page_writer_append(struct page_writer *writer, const void *data, size_t len);
/* Writes what is buffered. With direct I/O, the file is then padded with zeros to a whole page.
 * Returns `error`. */
int page_writer_commit(struct page_writer *writer);
/* Commits, and leaves the file at its exact length. Returns `error`. */
int page_writer_finish(struct page_writer *writer);

struct page_reader {
	int fd; /* borrowed */
	uint64_t file_bytes;
	char *pages;
	size_t len, capacity;
	uint64_t offset;
};

/* It always uses direct I/O. */
void page_reader_open(struct page_reader *reader, int fd, uint64_t file_bytes);
/* Points `bytes` at up to `len` bytes, fewer at the end of the file, until the next call.
 * Returns 0 or a negative errno. */
int page_reader_get(struct page_reader *reader, uint64_t offset, size_t len, struct str *bytes);
void page_reader_free(struct page_reader *reader);
