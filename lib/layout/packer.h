/* lib/layout/packer.h: packs intervals, which come in order of their start, into the fewest
 * lanes. */
#pragma once

#include "lib/base/heap.h"

/* Further lanes are used once each, so that memory does not grow with them. */
#define PACKER_MAX_LANES 32768

/* A zeroed packer is empty. */
struct packer {
	struct packed_lane *lanes;
	size_t count, capacity;
	struct heap busy;
	uint64_t *idle; /* a bit for each lane; none before `first_idle_word` is set */
	size_t idle_capacity, first_idle_word;
	uint32_t *buckets; /* of lanes by group; each is the first one's index plus one */
	size_t bucket_mask;
};

/* Returns a lane number, taking new ones from `*last_number`. An interval that lies inside the
 * latest one of its `group` shares that one's lane; group 0 never does. */
uint32_t packer_place(struct packer *packer, int64_t start_ns, int64_t end_ns, uint64_t group,
		      uint32_t *last_number);
/* Leaves it empty and usable. */
void packer_free(struct packer *packer);
