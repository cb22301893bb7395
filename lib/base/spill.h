/* lib/base/spill.h: bytes that are written now and read back once, however many there are.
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
	int error; /* of a spill: later bytes are dropped, and reading back fails */
};

/* `items` is some whole items, and may be appended to. */
typedef void spill_reader(void *context, struct buffer *items);

void spill_flush(struct spill *spill);
/* Where the next item goes. */
uint64_t spill_offset(const struct spill *spill);
/* Appends to `out` items that no spill came between, and keeps them. Returns 0 or a
 * negative errno. */
int spill_copy(const struct spill *spill, uint64_t offset, size_t len, struct buffer *out);
/* Gives back everything, in order, and empties it. `reader` may be NULL to discard.
 * Returns 0 or a negative errno. */
int spill_replay(struct spill *spill, spill_reader *reader, void *context);

ALWAYS_INLINE void spill_flush_if_full(struct spill *spill)
{
	if (unlikely(spill->recent.len >= SPILL_MEMORY_BYTES) && spill->scratch_dir)
		spill_flush(spill);
}
