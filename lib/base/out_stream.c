#include "lib/base/out_stream.h"

#include <isa-l/igzip_lib.h>

#include "lib/base/alloc.h"

/* Level 3 takes 1.6 to 2.5 times as long, for files that are at most 8% smaller. */
#define GZIP_LEVEL 2

struct gzip {
	struct isal_zstream stream;
	uint8_t tables[ISAL_DEF_LVL2_DEFAULT];
};

void out_stream_open(struct out_stream *out_stream, int fd, char *pages, size_t page_bytes,
		     unsigned flags)
{
	*out_stream = (struct out_stream){ 0 };
	page_writer_open(&out_stream->file, fd, pages, page_bytes, flags & OUT_STREAM_DIRECT);
	if (!(flags & OUT_STREAM_GZIP))
		return;
	out_stream->gzip = must_alloc(sizeof(*out_stream->gzip));

	struct isal_zstream *stream = &out_stream->gzip->stream;

	isal_deflate_init(stream);
	stream->gzip_flag = IGZIP_GZIP;
	stream->level = GZIP_LEVEL;
	stream->level_buf = out_stream->gzip->tables;
	stream->level_buf_size = sizeof(out_stream->gzip->tables);
}

static void append_gzipped(struct out_stream *out_stream, bool last)
{
	struct isal_zstream *stream = &out_stream->gzip->stream;
	uint8_t packed[32 * KiB];

	stream->next_in = (uint8_t *)out_stream->buffer.data;
	stream->avail_in = (uint32_t)out_stream->buffer.len;
	stream->end_of_stream = last;
	do {
		stream->next_out = packed;
		stream->avail_out = sizeof(packed);
		isal_deflate(stream);
		page_writer_append(&out_stream->file, packed, sizeof(packed) - stream->avail_out);
	} while (stream->avail_in || (last && stream->internal_state.state != ZSTATE_END));
}

static void write_buffer(struct out_stream *out_stream, bool last)
{
	struct str bytes = buffer_str(&out_stream->buffer);

	if (!out_stream->gzip)
		page_writer_append(&out_stream->file, bytes.data, bytes.len);
	else if (!out_stream->file.error)
		append_gzipped(out_stream, last);
	buffer_reset(&out_stream->buffer, MiB);
}

void out_stream_flush(struct out_stream *out_stream)
{
	write_buffer(out_stream, false);
}

int out_stream_close(struct out_stream *out_stream)
{
	write_buffer(out_stream, true);
	free(out_stream->gzip);
	buffer_free(&out_stream->buffer);
	return page_writer_finish(&out_stream->file);
}

void out_stream_fail(struct out_stream *out_stream, int err)
{
	out_stream->file.error = out_stream->file.error ? out_stream->file.error : err;
}

static void copy_items(void *out_stream, struct buffer *items)
{
	buffer_append_str(&((struct out_stream *)out_stream)->buffer, buffer_str(items));
	out_stream_flush_if_full(out_stream);
}

void out_stream_append_spill(struct out_stream *out_stream, struct spill *spill)
{
	out_stream_fail(out_stream, spill_replay(spill, copy_items, out_stream));
}
