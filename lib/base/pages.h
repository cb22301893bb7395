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
#define PAGE_RUN_BYTES MiB

/* The first error sticks, and later bytes are dropped. */
struct page_writer {
	int fd; /* borrowed */
	int error;
	bool direct;
	char *pages;
	size_t len;
	uint64_t offset; /* of `pages` in the file */
};

/* Goes on from `offset`, which is 0 for a pipe. */
void page_writer_open(struct page_writer *writer, int fd, uint64_t offset, bool direct);
void page_writer_append(struct page_writer *writer, const void *data, size_t len);
/* Puts all so far in the file; a direct one then ends in zeros up to a page. Returns `error`. */
int page_writer_commit(struct page_writer *writer);
/* Commits, leaves the file at its exact length, and frees the writer. Returns `error`. */
int page_writer_finish(struct page_writer *writer);
void page_writer_free(struct page_writer *writer);

struct page_reader {
	int fd; /* borrowed */
	char *pages;
	size_t len, capacity;
	uint64_t offset;
};

/* Always direct. */
void page_reader_open(struct page_reader *reader, int fd);
/* Points `bytes` at up to `len` bytes, fewer at the end of the file, until the next call.
 * Returns 0 or a negative errno. */
int page_reader_get(struct page_reader *reader, uint64_t offset, size_t len, struct str *bytes);
void page_reader_free(struct page_reader *reader);
