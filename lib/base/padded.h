/* lib/base/padded.h: short runs of bytes, of which 64 can be read or written whatever their length.
 *
 * The C library must branch on the length, which the CPU mispredicts when lengths vary. */
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/base/bytes.h"

#define PADDED_BYTES 64

ALWAYS_INLINE bool padded_bytes_equal(const char *a, const char *b, size_t len)
{
#ifdef __x86_64__
	uint64_t same = 0;

	if (likely(len < PADDED_BYTES)) {
#pragma GCC unroll 4
		for (unsigned i = 0; i < PADDED_BYTES; i += 16)
			same |= (uint64_t)(unsigned)_mm_movemask_epi8(
					_mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)(a + i)),
						       _mm_loadu_si128((const __m128i *)(b + i))))
				<< i;
		return !(~same & ((UINT64_C(1) << len) - 1));
	}
#endif
	return memcmp(a, b, len) == 0;
}

ALWAYS_INLINE char *put_padded_bytes(char *at, const char *data, size_t len)
{
	if (unlikely(len > PADDED_BYTES))
		return put_bytes(at, data, len);
	memcpy(at, data, PADDED_BYTES);
	return at + len;
}
