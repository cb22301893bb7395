/* lib/base/keyed_spill.h: items that come mixed up, put away by key and read back key by key.
 *
 * Past a small size they are in a scratch file, and only an index of extents is in memory. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/spill.h"

/* Set `spill.scratch_dir` and zero the rest. */
struct keyed_spill {
	struct spill spill;
	int error; /* the first, as a negative errno */
	struct keyed_spill_extent {
		uint64_t key, offset;
		size_t len, next; /* the next is 1 + an index, or 0 */
	} * extents;
	size_t extent_count, extent_capacity;
	struct map first_extent, last_extent;
};

void keyed_spill_put(struct keyed_spill *keyed_spill, uint64_t key, struct str item);
/* Gives back the items of a key, in order. */
void keyed_spill_replay(struct keyed_spill *keyed_spill, uint64_t key, spill_reader *reader,
			void *context);
/* Returns `error`. */
int keyed_spill_free(struct keyed_spill *keyed_spill);

static inline bool keyed_spill_has(const struct keyed_spill *keyed_spill, uint64_t key)
{
	return map_get(&keyed_spill->first_extent, key);
}
