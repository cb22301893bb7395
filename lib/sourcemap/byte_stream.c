#include "lib/sourcemap/byte_stream.h"

#include "lib/base/base64.h"
#include "lib/base/file.h"

#ifndef SOURCE_MAP_CHUNK_BYTES
#define SOURCE_MAP_CHUNK_BYTES (32 * KiB)
#endif

int byte_stream_refill(struct byte_stream *stream)
{
	const struct file_range *range = &stream->range;
	uint64_t offset = byte_stream_offset(stream);
	/* Base64 can be decoded from any multiple of four characters. */
	size_t skipped = range->is_base64 ? offset % 3 : 0;
	uint64_t from = range->start + (range->is_base64 ? offset / 3 * 4 : offset);
	char raw[SOURCE_MAP_CHUNK_BYTES];

	if (stream->problem || from >= range->end)
		return BYTE_STREAM_END;

	ssize_t len = file_read_at(range->fd, raw, MIN(sizeof(raw), range->end - from), from);

	stream->chunk_offset = offset - skipped;
	stream->chunk.len = 0;
	stream->at = skipped;
	if (len < 0)
		byte_stream_fail(stream, "it cannot be read");
	else if (!range->is_base64)
		buffer_append(&stream->chunk, raw, (size_t)len);
	else if (!base64_decode(&stream->chunk, (struct str){ raw, (size_t)len }))
		byte_stream_fail(stream, "its data URL is not valid base64");
	return skipped < stream->chunk.len ? (uint8_t)stream->chunk.data[skipped] : BYTE_STREAM_END;
}

void byte_stream_seek(struct byte_stream *stream, uint64_t offset)
{
	if (offset - stream->chunk_offset >= stream->chunk.len) {
		stream->chunk_offset = offset;
		stream->chunk.len = 0;
	}
	stream->at = offset - stream->chunk_offset;
}

void byte_stream_fail(struct byte_stream *stream, const char *problem)
{
	if (!stream->problem)
		stream->problem = problem;
	stream->chunk.len = 0;
}

void byte_stream_free(struct byte_stream *stream)
{
	buffer_free(&stream->chunk);
}
