/* daemon/config/memory_budget.h: how `memory` is shared out. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/compiler.h"

/* The parts of `memory_bytes` that have a limit of their own. The rest is for code and buffers. */
struct memory_shares {
	size_t senders; /* for connections and the next three together */
	size_t unfinished_events, reader_tables, symbols;
	size_t catalog, sorting;
	unsigned checkpoint_halvings;
};

struct memory_shares memory_shares_of(int64_t memory_bytes);
/* The most that `limits.event_size` may be. */
int64_t memory_max_event_bytes(int64_t memory_bytes);
