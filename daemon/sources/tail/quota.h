/* daemon/sources/tail/quota.h: divides a limit among threads. Each has a small part reserved, so
 * that a busy or hung one cannot take it all. The rest goes to whoever needs it first. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "lib/base/compiler.h"

struct quota {
	atomic_size_t limit, reserved_each, taken;
};

/* One thread's part of it. */
struct quota_share {
	struct quota *quota;
	size_t used;
	size_t taken; /* what it uses, or its reserved part if that is more */
};

/* A quarter of the limit is reserved. */
static inline void quota_configure(struct quota *quota, size_t limit, size_t share_count)
{
	quota->limit = limit;
	quota->reserved_each = MAX(limit / 4 / MAX(share_count, 1), 1);
}

/* `reserves` is false for a share that will ask for no more. */
static inline void quota_set_used(struct quota_share *share, size_t used, bool reserves)
{
	size_t reserved = reserves ? share->quota->reserved_each : 0, taken = MAX(used, reserved);

	if (taken != share->taken)
		share->quota->taken += taken - share->taken;
	share->used = used;
	share->taken = taken;
}

/* How many more it may use. Threads that ask at the same time may each get the last one. */
static inline size_t quota_room(const struct quota_share *share)
{
	size_t limit = share->quota->limit, taken = share->quota->taken;

	return share->taken - share->used + (limit - MIN(taken, limit));
}
