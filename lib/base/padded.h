/* lib/base/padded.h: compares short texts without a call. 32 bytes after each must be readable. */
#pragma once

#include "lib/base/bytes16.h"
#include "lib/base/str.h"

#define PADDED_MAX_PREFIX_BYTES 16

#ifdef __x86_64__
/* A bit for each of 16 bytes that is the same. */
ALWAYS_INLINE unsigned padded_same_bits(const char *a, const char *b)
{
	return (unsigned)bytes16_bits((bytes16)(load_bytes16(a) == load_bytes16(b)));
}
#endif

ALWAYS_INLINE bool padded_starts_with(const char *text, struct str short_prefix)
{
#ifdef __x86_64__
	return (unsigned)__builtin_ctz(padded_same_bits(text, short_prefix.data) + 1) >=
	       short_prefix.len;
#else
	return memcmp(text, short_prefix.data, short_prefix.len) == 0;
#endif
}

/* The first 32 bytes are compared at once, because a branch on the length would be mispredicted. */
ALWAYS_INLINE bool padded_bytes_equal(const char *a, const char *b, size_t len)
{
#ifdef __x86_64__
	uint64_t same = padded_same_bits(a, b) | padded_same_bits(a + 16, b + 16) << 16;
	unsigned count = (unsigned)__builtin_ctzll(same + 1);

	return likely(count >= len) || (count == 32 && memcmp(a + 32, b + 32, len - 32) == 0);
#else
	return memcmp(a, b, len) == 0;
#endif
}
