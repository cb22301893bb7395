/* lib/model/piece.h: the pieces of a slice that rotation cut, as saved files hold them. */
#pragma once

#include "lib/base/hash.h"
#include "lib/model/event.h"

/* All pieces of one slice get the same key, whichever files they are read from. Nested slices can
 * have the same key too. */
static inline uint64_t key_of_piece(const struct event *piece, int64_t began_ns, uint64_t id)
{
	return hash_pair(hash_pair((uint64_t)began_ns, id),
			 hash_pair((uint64_t)piece->thread << 32 | piece->name, piece->category));
}
