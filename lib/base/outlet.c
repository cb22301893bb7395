#include "lib/base/outlet.h"

#include <errno.h>
#include <zlib.h>

#include "lib/base/alloc.h"

#define GZIP_LEVEL 4
#define GZIP_WINDOW_BITS (15 + 16)

void outlet_open(struct outlet *outlet, int fd, unsigned flags)
{
	*outlet = (struct outlet){ 0 };
	page_writer_open(&outlet->file, fd, 0, flags & OUTLET_DIRECT);
	if (!(flags & OUTLET_GZIP))
		return;
	outlet->gzip = must_alloc(sizeof(*outlet->gzip));
	if (deflateInit2(outlet->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY))
		outlet->file.error = -ENOMEM;
}

static void append_gzipped(struct outlet *outlet, int flush)
{
	z_stream *gzip = outlet->gzip;
	unsigned char packed[32 * KiB];

	gzip->next_in = (unsigned char *)outlet->buffer.data;
	gzip->avail_in = (uInt)outlet->buffer.len;
	do {
		gzip->next_out = packed;
		gzip->avail_out = sizeof(packed);
		deflate(gzip, flush);
		page_writer_append(&outlet->file, packed, sizeof(packed) - gzip->avail_out);
	} while (!gzip->avail_out);
}

static void pass_on(struct outlet *outlet, bool last)
{
	if (!outlet->gzip)
		page_writer_append(&outlet->file, outlet->buffer.data, outlet->buffer.len);
	else if (!outlet->file.error)
		append_gzipped(outlet, last ? Z_FINISH : Z_NO_FLUSH);
	buffer_reset(&outlet->buffer, MiB);
}

void outlet_flush(struct outlet *outlet)
{
	pass_on(outlet, false);
}

int outlet_close(struct outlet *outlet)
{
	pass_on(outlet, true);
	if (outlet->gzip)
		deflateEnd(outlet->gzip);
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
