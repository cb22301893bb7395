/* lib/base/shelf.h: items that come mixed up, put away by key and read back key by key.
 *
 * Past a small size they are in a scratch file, and only an index of runs is in memory. */
#pragma once

#include "lib/base/map.h"
#include "lib/base/tape.h"

/* Set `tape.scratch_dir` and zero the rest. */
struct shelf {
	struct tape tape;
	int error; /* the first, as a negative errno */
	struct shelf_run {
		uint64_t key, offset;
		size_t len, next; /* the next is 1 + an index, or 0 */
	} * runs;
	size_t run_count, run_capacity;
	struct map first_run, last_run;
};

void shelf_put(struct shelf *shelf, uint64_t key, struct str item);
/* Gives back the items of a key, in order. */
void shelf_play(struct shelf *shelf, uint64_t key, tape_reader *reader, void *context);
/* Returns `error`. */
int shelf_free(struct shelf *shelf);

static inline bool shelf_has(const struct shelf *shelf, uint64_t key)
{
	return map_get(&shelf->first_run, key);
}
