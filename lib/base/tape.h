/* lib/base/tape.h: bytes that are written now and read back once, however many there are.
 *
 * Append whole items to `recent` and call tape_drain() between them. */
#pragma once

#include <stdint.h>

#include "lib/base/buffer.h"

#define TAPE_MEMORY_BYTES (256 * KiB)

/* Set `scratch_dir` and zero the rest. With none, the bytes stay in memory. */
struct tape {
	const char *scratch_dir;
	struct buffer recent;
	int fd; /* open unless `file_bytes` is 0 */
	uint64_t file_bytes;
	int error; /* of a spill: later bytes are dropped, and reading back fails */
};

/* `items` is some whole items, and may be appended to. */
typedef void tape_reader(void *context, struct buffer *items);

void tape_spill(struct tape *tape);
/* Where the next item goes. */
uint64_t tape_place(const struct tape *tape);
/* Appends to `out` items that no spill came between, and keeps them. Returns 0 or a
 * negative errno. */
int tape_copy(const struct tape *tape, uint64_t place, size_t len, struct buffer *out);
/* Gives back everything, in order, and empties it. `reader` may be NULL to discard.
 * Returns 0 or a negative errno. */
int tape_play(struct tape *tape, tape_reader *reader, void *context);

ALWAYS_INLINE void tape_drain(struct tape *tape)
{
	if (unlikely(tape->recent.len >= TAPE_MEMORY_BYTES) && tape->scratch_dir)
		tape_spill(tape);
}
