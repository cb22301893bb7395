/* daemon/base/allocator.h: tunes glibc's malloc. */
#pragma once

#include <malloc.h>
#include <stdbool.h>

#include "lib/base/compiler.h"

/* By default glibc keeps large freed blocks, and a heap for each thread: both would make resident
 * memory the sum of past peaks. A collector does keep some, since libnats allocates each message
 * twice, which would otherwise be fresh pages every time. */
static inline void allocator_tune(bool collects)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, collects ? MiB : 64 * KiB);
	mallopt(M_TRIM_THRESHOLD, collects ? 4 * MiB : 128 * KiB);
}
