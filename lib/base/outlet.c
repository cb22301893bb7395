#include "lib/base/outlet.h"

#include <isa-l/igzip_lib.h>

#include "lib/base/alloc.h"

/* The highest. With less, a compiler's trace gives a file larger than its gzipped JSON. */
#define GZIP_LEVEL 3

struct gzip {
	struct isal_zstream stream;
	uint8_t tables[ISAL_DEF_LVL3_DEFAULT];
};

void outlet_open(struct outlet *outlet, int fd, char *pages, size_t page_bytes, unsigned flags)
{
	*outlet = (struct outlet){ 0 };
	page_writer_open(&outlet->file, fd, pages, page_bytes, flags & OUTLET_DIRECT);
	if (!(flags & OUTLET_GZIP))
		return;
	outlet->gzip = must_alloc(sizeof(*outlet->gzip));

	struct isal_zstream *stream = &outlet->gzip->stream;

	isal_deflate_init(stream);
	stream->gzip_flag = IGZIP_GZIP;
	stream->level = GZIP_LEVEL;
	stream->level_buf = outlet->gzip->tables;
	stream->level_buf_size = sizeof(outlet->gzip->tables);
}

static void append_gzipped(struct outlet *outlet, bool last)
{
	struct isal_zstream *stream = &outlet->gzip->stream;
	uint8_t packed[32 * KiB];

	stream->next_in = (uint8_t *)outlet->buffer.data;
	stream->avail_in = (uint32_t)outlet->buffer.len;
	stream->end_of_stream = last;
	do {
		stream->next_out = packed;
		stream->avail_out = sizeof(packed);
		isal_deflate(stream);
		page_writer_append(&outlet->file, packed, sizeof(packed) - stream->avail_out);
	} while (stream->avail_in || (last && stream->internal_state.state != ZSTATE_END));
}

static void pass_on(struct outlet *outlet, bool last)
{
	struct str bytes = buffer_str(&outlet->buffer);

	if (!outlet->gzip)
		page_writer_append(&outlet->file, bytes.data, bytes.len);
	else if (!outlet->file.error)
		append_gzipped(outlet, last);
	buffer_reset(&outlet->buffer, MiB);
}

void outlet_flush(struct outlet *outlet)
{
	pass_on(outlet, false);
}

int outlet_close(struct outlet *outlet)
{
	pass_on(outlet, true);
	free(outlet->gzip);
	buffer_free(&outlet->buffer);
	return page_writer_finish(&outlet->file);
}

void outlet_fail(struct outlet *outlet, int err)
{
	outlet->file.error = outlet->file.error ? outlet->file.error : err;
}

static void copy_items(void *outlet, struct buffer *items)
{
	buffer_append_str(&((struct outlet *)outlet)->buffer, buffer_str(items));
	outlet_drain(outlet);
}

void outlet_play(struct outlet *outlet, struct tape *tape)
{
	outlet_fail(outlet, tape_play(tape, copy_items, outlet));
}
