#include "lib/base/outlet.h"

#include <errno.h>
#include <zlib.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define GZIP_LEVEL 4
#define GZIP_WINDOW_BITS (15 + 16)

void outlet_open(struct outlet *outlet, int fd, bool gzip)
{
	*outlet = (struct outlet){ .fd = fd };
	if (!gzip)
		return;
	outlet->gzip = must_alloc(sizeof(*outlet->gzip));
	if (deflateInit2(outlet->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY))
		outlet->error = -ENOMEM;
}

static int write_gzipped(struct outlet *outlet, int flush)
{
	z_stream *gzip = outlet->gzip;
	unsigned char packed[64 * KiB];
	int err;

	gzip->next_in = (unsigned char *)outlet->buffer.data;
	gzip->avail_in = (uInt)outlet->buffer.len;
	do {
		gzip->next_out = packed;
		gzip->avail_out = sizeof(packed);
		deflate(gzip, flush);
		err = file_write(outlet->fd, packed, sizeof(packed) - gzip->avail_out);
	} while (!err && !gzip->avail_out);
	return err;
}

static void write_out(struct outlet *outlet, bool last)
{
	if (!outlet->error && outlet->gzip)
		outlet->error = write_gzipped(outlet, last ? Z_FINISH : Z_NO_FLUSH);
	else if (!outlet->error)
		outlet->error = file_write(outlet->fd, outlet->buffer.data, outlet->buffer.len);
	buffer_reset(&outlet->buffer, 4 * OUTLET_FLUSH_BYTES);
}

void outlet_flush(struct outlet *outlet)
{
	write_out(outlet, false);
}

int outlet_close(struct outlet *outlet)
{
	write_out(outlet, true);
	if (outlet->gzip)
		deflateEnd(outlet->gzip);
	free(outlet->gzip);
	buffer_free(&outlet->buffer);
	return outlet->error;
}
