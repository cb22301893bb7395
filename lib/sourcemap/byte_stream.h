/* lib/sourcemap/byte_stream.h: reads part of a file in fixed memory, and decodes it if it is
 * base64.
 *
 * A map may be larger than the daemon's memory, and a deploy may cut it short while it is read, so
 * it is neither loaded nor mapped. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define BYTE_STREAM_END (-1)

struct file_range {
	int fd;
	uint64_t start, end;
	bool is_base64;
};

/* Set `range` and zero the rest. */
struct byte_stream {
	struct file_range range;
	const char *problem; /* the first; the stream then stays at its end */
	struct buffer chunk;
	uint64_t chunk_offset; /* like all offsets here, in decoded bytes */
	size_t at;
};

/* The slow path of byte_stream_peek(). */
int byte_stream_refill(struct byte_stream *stream);
void byte_stream_seek(struct byte_stream *stream, uint64_t offset);
void byte_stream_fail(struct byte_stream *stream, const char *problem);
void byte_stream_free(struct byte_stream *stream);

static inline uint64_t byte_stream_offset(const struct byte_stream *stream)
{
	return stream->chunk_offset + stream->at;
}

ALWAYS_INLINE int byte_stream_peek(struct byte_stream *stream)
{
	return likely(stream->at < stream->chunk.len) ? (uint8_t)stream->chunk.data[stream->at]
						      : byte_stream_refill(stream);
}

ALWAYS_INLINE int byte_stream_take(struct byte_stream *stream)
{
	int byte = byte_stream_peek(stream);

	stream->at += byte != BYTE_STREAM_END;
	return byte;
}
