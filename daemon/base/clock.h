/* daemon/base/clock.h: the host's clocks. */
#pragma once

#include <time.h>

#include "lib/base/units.h"

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}

static inline uint64_t clock_monotonic_ms(void)
{
	return (uint64_t)(clock_ns(CLOCK_MONOTONIC) / NS_PER_MS);
}
