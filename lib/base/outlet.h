/* lib/base/outlet.h: buffered output to a descriptor, gzipped if asked.
 *
 * Write into `buffer` and call outlet_drain() between items. The first error
 * sticks and later bytes are dropped, so only outlet_close() needs checking. */
#pragma once

#include "lib/base/buffer.h"

/* Small enough to stay in the CPU's cache until the kernel has copied it. */
#define OUTLET_FLUSH_BYTES (256 * KiB)

struct outlet {
	struct buffer buffer;
	int fd; /* borrowed */
	int error;
	struct z_stream_s *gzip;
};

void outlet_open(struct outlet *outlet, int fd, bool gzip);
void outlet_flush(struct outlet *outlet);
/* Returns 0, or the first error as a negative errno. */
int outlet_close(struct outlet *outlet);

ALWAYS_INLINE void outlet_drain(struct outlet *outlet)
{
	if (unlikely(outlet->buffer.len >= OUTLET_FLUSH_BYTES))
		outlet_flush(outlet);
}
