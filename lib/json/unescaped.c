#include "lib/json/unescaped.h"

#ifdef __x86_64__
#include <immintrin.h>

const char *json_unescaped_end_sse2(const char *at)
{
	for (;; at += 16) {
		unsigned bits = json_special_bits(at);

		if (bits)
			return at + __builtin_ctz(bits);
	}
}

__attribute__((target("avx2"))) const char *json_unescaped_end_avx2(const char *at)
{
	for (;; at += 32) {
		__m256i bytes = _mm256_loadu_si256((const __m256i *)at);
		__m256i found = _mm256_cmpgt_epi8(_mm256_set1_epi8(0x20), bytes);

		found = _mm256_or_si256(found, _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('"')));
		found = _mm256_or_si256(found, _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('\\')));

		unsigned bits = (unsigned)_mm256_movemask_epi8(found);

		if (bits)
			return at + __builtin_ctz(bits);
	}
}
#endif
