/* lib/json/unescaped.h: finds where the unescaped ASCII part of a JSON string ends.
 *
 * That is at the first quote, backslash, control byte or byte above ASCII. The text must hold one,
 * and 16 bytes past it must be readable. */
#pragma once

#include "lib/base/bytes.h"

ALWAYS_INLINE const char *json_unescaped_end_portable(const char *at)
{
	const uint64_t ones = 0x0101010101010101;

	for (;; at += 8) {
		uint64_t word = load_u64(at);
		/* A borrow can set false bits, but only after a real match, and the first bit is
		 * used. */
		uint64_t found = (word | (word - ones * 0x20) | ((word ^ ones * '"') - ones) |
				  ((word ^ ones * '\\') - ones)) &
				 ones * 0x80;

		if (found)
			return at + __builtin_ctzll(found) / 8;
	}
}

#ifdef __x86_64__
#include <emmintrin.h>

/* A bit for each of 16 bytes that ends the unescaped part. Every x86-64 has SSE2. */
ALWAYS_INLINE unsigned json_special_bits(const char *at)
{
	__m128i bytes = _mm_loadu_si128((const __m128i *)at);
	/* XOR with 2 turns the quote into 0x20 and the space into 0x22, so one comparison finds
	 * quotes and control bytes. It is signed, so it also finds bytes above ASCII. */
	__m128i plain = _mm_cmpgt_epi8(_mm_xor_si128(bytes, _mm_set1_epi8(2)), _mm_set1_epi8(0x20));

	return 0xffff ^ (unsigned)_mm_movemask_epi8(_mm_andnot_si128(
				_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')), plain));
}

ALWAYS_INLINE const char *json_unescaped_end(const char *at)
{
	unsigned bits;

	while (!(bits = json_special_bits(at)))
		at += 16;
	return at + (unsigned)__builtin_ctz(bits);
}
#else
#define json_unescaped_end json_unescaped_end_portable
#endif
