/* lib/model/piece.h: the pieces of a slice that rotation cut, as saved files hold them. */
#pragma once

#include "lib/base/hash.h"
#include "lib/model/event.h"

/* The pieces of one slice, in whichever files they come, have one key in a catalog. Nested slices
 * may be alike in all of it. */
static inline uint64_t key_of_piece(const struct event *piece, int64_t began_ns, uint64_t id)
{
	return hash_pair(hash_pair((uint64_t)began_ns, id),
			 hash_pair((uint64_t)piece->thread << 32 | piece->name, piece->category));
}
