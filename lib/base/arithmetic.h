/* lib/base/arithmetic.h: integer arithmetic that several stages need. */
#pragma once

#include <stdint.h>

#include "lib/base/compiler.h"

ALWAYS_INLINE int64_t saturating_sum(int64_t a, int64_t b)
{
	int64_t sum;

	return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}
