/* lib/base/pages.h: writes and reads a file in large, aligned runs of pages.
 *
 * That is the cheapest way through the page cache, and the only way around it.
 * Going around it ("direct") suits what must reach the disk anyway: it takes a
 * tenth of the CPU, and evicts nothing that the traced services have cached. A
 * file system that cannot do it simply goes on caching. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"
#include "lib/base/str.h"

#define PAGE_BYTES (4 * KiB)
/* Memory in these costs one fault, and goes to the disk in one piece. */
#define HUGE_PAGE_BYTES (2 * MiB)

static inline uint64_t pages_round_down(uint64_t bytes)
{
	return bytes / PAGE_BYTES * PAGE_BYTES;
}

static inline uint64_t pages_round_up(uint64_t bytes)
{
	return pages_round_down(bytes + PAGE_BYTES - 1);
}

bool pages_go_direct(int fd);
/* Fills up the last page with zeros, and writes all. Returns 0 or a negative errno. */
int pages_write(int fd, char *pages, size_t len, uint64_t offset);

/* The first error sticks, and later bytes are dropped. */
struct page_writer {
	int fd; /* borrowed */
	int error;
	bool direct;
	char *pages; /* borrowed */
	size_t len, capacity;
	uint64_t offset; /* of `pages` in the file */
};

/* Each request to the disk costs as much as copying hundreds of kilobytes, so give it
 * many pages. */
void page_writer_open(struct page_writer *writer, int fd, char *pages, size_t capacity,
		      bool direct);
void page_writer_append(struct page_writer *writer, const void *data, size_t len);
/* Puts all so far in the file; a direct one then ends in zeros up to a page. Returns `error`. */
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

/* Always direct. */
void page_reader_open(struct page_reader *reader, int fd, uint64_t file_bytes);
/* Points `bytes` at up to `len` bytes, fewer at the end of the file, until the next call.
 * Returns 0 or a negative errno. */
int page_reader_get(struct page_reader *reader, uint64_t offset, size_t len, struct str *bytes);
void page_reader_free(struct page_reader *reader);
