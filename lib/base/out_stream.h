/* lib/base/out_stream.h: buffered output to a descriptor, optionally gzipped.
 *
 * Write into `buffer` and call out_stream_flush_if_full() between items. The first error is stored
 * and later bytes are dropped, so only out_stream_close() needs checking. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/pages.h"
#include "lib/base/spill.h"

/* Small enough to stay in the L1 cache. */
#define OUT_STREAM_FLUSH_BYTES (16 * KiB)

struct out_stream {
	struct buffer buffer;
	struct page_writer file;
	struct gzip *gzip;
};

enum out_stream_flag {
	OUT_STREAM_GZIP = 1 << 0,
	OUT_STREAM_DIRECT = 1 << 1, /* for a new file: see pages.h */
};

/* It borrows the descriptor, and `pages` as a page_writer does. */
void out_stream_open(struct out_stream *out_stream, int fd, char *pages, size_t page_bytes,
		     unsigned flags);
void out_stream_flush(struct out_stream *out_stream);
/* Appends the content of the spill buffer, and empties that. */
void out_stream_append_spill(struct out_stream *out_stream, struct spill *spill);
/* Stores `err`, unless an error is stored already. */
void out_stream_fail(struct out_stream *out_stream, int err);
/* Returns 0, or the first error as a negative errno. */
int out_stream_close(struct out_stream *out_stream);

ALWAYS_INLINE void out_stream_flush_if_full(struct out_stream *out_stream)
{
	if (unlikely(out_stream->buffer.len >= OUT_STREAM_FLUSH_BYTES))
		out_stream_flush(out_stream);
}
