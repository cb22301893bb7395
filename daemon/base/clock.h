/* daemon/base/clock.h: the host's clocks, in nanoseconds. */
#pragma once

#include <time.h>

#include "lib/base/units.h"

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}
