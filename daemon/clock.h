/* daemon/clock.h: the host's clocks, in nanoseconds. */
#pragma once

#include <time.h>

#include "lib/base/units.h"

static inline int64_t timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}
