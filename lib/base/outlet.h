/* lib/base/outlet.h: buffered output to a descriptor, gzipped if asked.
 *
 * Write into `buffer` and call outlet_drain() between items. The first error
 * sticks and later bytes are dropped, so only outlet_close() needs checking. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/pages.h"
#include "lib/base/tape.h"

/* Small enough to stay in the CPU's nearest cache. */
#define OUTLET_FLUSH_BYTES (16 * KiB)

struct outlet {
	struct buffer buffer;
	struct page_writer file;
	struct gzip *gzip;
};

enum outlet_flag {
	OUTLET_GZIP = 1 << 0,
	OUTLET_DIRECT = 1 << 1, /* for a new file: see pages.h */
};

/* It borrows the descriptor, and `pages` as a page_writer does. */
void outlet_open(struct outlet *outlet, int fd, char *pages, size_t page_bytes, unsigned flags);
void outlet_flush(struct outlet *outlet);
/* Appends all that is on the tape, and empties it. */
void outlet_play(struct outlet *outlet, struct tape *tape);
/* Makes `err` the error, unless there is one. */
void outlet_fail(struct outlet *outlet, int err);
/* Returns 0, or the first error as a negative errno. */
int outlet_close(struct outlet *outlet);

ALWAYS_INLINE void outlet_drain(struct outlet *outlet)
{
	if (unlikely(outlet->buffer.len >= OUTLET_FLUSH_BYTES))
		outlet_flush(outlet);
}
