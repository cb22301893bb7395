/* lib/base/keyed_spill.h: a spill buffer whose items are written in any order and read back by key.
 *
 * Consecutive items with one key form an extent. Once the items are in the scratch file, only the
 * index of extents is in memory. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/spill.h"

/* Set `spill.scratch_dir` and zero the rest. */
struct keyed_spill {
	struct spill spill;
	int error; /* the first, as a negative errno */
	struct keyed_spill_extent {
		uint64_t key, offset;
		size_t len, next; /* `next` is 1 + the index of the key's next extent, or 0 */
	} * extents;
	size_t extent_count, extent_capacity;
	struct map first_extent, last_extent;
};

void keyed_spill_put(struct keyed_spill *keyed_spill, uint64_t key, struct str item);
/* Passes the items of a key to `reader`, in the order written. */
void keyed_spill_replay(struct keyed_spill *keyed_spill, uint64_t key, spill_reader *reader,
			void *context);
/* Returns 0, or the first error of writing or reading as a negative errno. */
int keyed_spill_free(struct keyed_spill *keyed_spill);

static inline bool keyed_spill_has(const struct keyed_spill *keyed_spill, uint64_t key)
{
	return map_get(&keyed_spill->first_extent, key);
}
