/* lib/base/padded.h: compares short runs of bytes, after which 16 more can be read, without
 * a call. */
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/base/bytes.h"
#include "lib/base/str.h"

#define PADDED_MAX_PREFIX_BYTES 16

/* How many of 16 bytes are the same before the first that differs. */
ALWAYS_INLINE size_t padded_same_bytes(const char *a, const char *b)
{
#ifdef __x86_64__
	__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)a),
				      _mm_loadu_si128((const __m128i *)b));

	return (size_t)__builtin_ctzll((uint64_t)(unsigned)_mm_movemask_epi8(same) + 1);
#else
	uint64_t low = load_u64(a) ^ load_u64(b), high = load_u64(a + 8) ^ load_u64(b + 8);

	return low    ? (size_t)__builtin_ctzll(low) / 8
	       : high ? 8 + (size_t)__builtin_ctzll(high) / 8
		      : 16;
#endif
}

ALWAYS_INLINE bool padded_starts_with(const char *text, struct str short_prefix)
{
	return padded_same_bytes(text, short_prefix.data) >= short_prefix.len;
}

ALWAYS_INLINE bool padded_bytes_equal(const char *a, const char *b, size_t len)
{
	if (len <= 16)
		return padded_same_bytes(a, b) >= len;
	if (len > 32)
		return memcmp(a, b, len) == 0;
	return padded_same_bytes(a, b) + padded_same_bytes(a + len - 16, b + len - 16) == 32;
}
