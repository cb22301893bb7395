/* lib/base/padded.h: compares short runs of bytes, after which 16 more can be read, without
 * a call. */
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "lib/base/bytes.h"

ALWAYS_INLINE bool padded_bytes_equal(const char *a, const char *b, size_t len)
{
#ifdef __x86_64__
	for (;; a += 16, b += 16, len -= 16) {
		__m128i same = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)a),
					      _mm_loadu_si128((const __m128i *)b));
		unsigned count = (unsigned)__builtin_ctz(~(unsigned)_mm_movemask_epi8(same));

		if (count >= len)
			return true;
		if (unlikely(count < 16))
			return false;
	}
#else
	return memcmp(a, b, len) == 0;
#endif
}
