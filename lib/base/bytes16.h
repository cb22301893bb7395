/* lib/base/bytes16.h: sixteen bytes at a time. Comparing them sets each to all ones or to zero. */
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/base/bytes.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));

ALWAYS_INLINE bytes16 load_bytes16(const void *at)
{
	bytes16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

/* A bit for each byte that is all ones. */
ALWAYS_INLINE uint64_t bytes16_bits(bytes16 found)
{
#ifdef __x86_64__
	return (unsigned)_mm_movemask_epi8((__m128i)found);
#else
	const uint64_t ones = 0x0101010101010101, gather = 0x0102040810204080;

	return (load_u64(&found) & ones) * gather >> 56 |
	       (load_u64((const char *)&found + 8) & ones) * gather >> 56 << 8;
#endif
}
