/* lib/base/spill.h: a buffer that moves to a scratch file when it grows, and is read back once.
 *
 * Append whole items to `recent` and call spill_flush_if_full() between them. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define SPILL_MEMORY_BYTES (256 * KiB)

/* Set `scratch_dir` and zero the rest. With none, the bytes stay in memory. */
struct spill {
	const char *scratch_dir;
	struct buffer recent;
	int fd; /* open unless `file_bytes` is 0 */
	uint64_t file_bytes;
	int error; /* of a flush: later bytes are dropped, and reading back fails */
};

/* `items` holds one or more whole items. The reader may append to it. */
typedef void spill_reader(void *context, struct buffer *items);

void spill_flush(struct spill *spill);
/* The offset of the next item, for spill_copy(). */
uint64_t spill_offset(const struct spill *spill);
/* Appends `len` bytes from `offset` to `out`. They must have been written between two flushes.
 * Returns 0 or a negative errno. */
int spill_copy(const struct spill *spill, uint64_t offset, size_t len, struct buffer *out);
/* Passes all items to `reader` in order, and empties the spill buffer. With a NULL `reader` they
 * are discarded. Returns 0 or a negative errno. */
int spill_replay(struct spill *spill, spill_reader *reader, void *context);

ALWAYS_INLINE void spill_flush_if_full(struct spill *spill)
{
	if (unlikely(spill->recent.len >= SPILL_MEMORY_BYTES) && spill->scratch_dir)
		spill_flush(spill);
}
