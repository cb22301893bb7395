/* lib/base/bytes.h: unaligned loads and stores, and varints.
 *
 * A `put` writes at `at`, which has room, and returns the byte after. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "lib/base/compiler.h"

#define VARINT_MAX_BYTES 10

ALWAYS_INLINE uint32_t load_u32(const void *at)
{
	uint32_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

ALWAYS_INLINE uint64_t load_u64(const void *at)
{
	uint64_t value;

	memcpy(&value, at, sizeof(value));
	return value;
}

ALWAYS_INLINE char *put_byte(char *at, unsigned value)
{
	*at = (char)value;
	return at + 1;
}

ALWAYS_INLINE char *put_bytes(char *at, const void *data, size_t len)
{
	memcpy(at, data, len);
	return at + len;
}

ALWAYS_INLINE char *put_u64(char *at, uint64_t value)
{
	return put_bytes(at, &value, sizeof(value));
}

#define PUT_LITERAL(at, literal) put_bytes(at, literal, sizeof(literal) - 1)

ALWAYS_INLINE char *put_varint(char *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	return put_byte(at, (unsigned)value);
}

/* put_varint() without a branch, for values that mostly take one or two bytes. It always writes at
 * least two. */
ALWAYS_INLINE char *put_short_varint(char *at, uint64_t value)
{
	if (unlikely(value >= 0x4000))
		return put_varint(at, value);

	size_t is_long = (value + 0x3f80) >> 14;

	put_bytes(at, &(uint16_t){ (uint16_t)(value + (value & 0x3f80) + (is_long << 7)) },
		  sizeof(uint16_t));
	return at + 1 + is_long;
}

/* put_varint() without a loop, for values that are usually long. It may overwrite all ten bytes. */
ALWAYS_INLINE char *put_long_varint(char *at, uint64_t value)
{
	uint64_t spread = (value & 0xfffffff) | (value & 0xfffffff0000000) << 4;

	spread = (spread & 0x00003fff00003fff) | (spread & 0x0fffc0000fffc000) << 2;
	spread = (spread & 0x007f007f007f007f) | (spread & 0x3f803f803f803f80) << 1;
	if (value >> 56)
		return put_varint(put_u64(at, spread | 0x8080808080808080), value >> 56);

	unsigned last = (63 - (unsigned)__builtin_clzll(spread | 1)) / 8;

	put_u64(at, spread | (0x8080808080808080 & ((UINT64_C(1) << last * 8) - 1)));
	return at + last + 1;
}

ALWAYS_INLINE unsigned varint_bytes(uint64_t value)
{
	return (63 - (unsigned)__builtin_clzll(value | 1)) / 7 + 1;
}

/* For bytes that we wrote ourselves: nothing is checked. */
ALWAYS_INLINE uint64_t take_varint(const char **at)
{
	uint64_t value = (uint8_t)(*(*at)++);

	if (likely(value < 0x80))
		return value;
	value &= 0x7f;
	for (unsigned shift = 7;; shift += 7) {
		uint64_t byte = (uint8_t)(*(*at)++);

		value |= (byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
}

ALWAYS_INLINE uint64_t zigzag(int64_t value)
{
	return (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
}

ALWAYS_INLINE int64_t unzigzag(uint64_t value)
{
	return (int64_t)(value >> 1 ^ -(value & 1));
}

/* For qsort(): the lowest uint64_t first. */
static inline int compare_u64(const void *a, const void *b)
{
	return ASCENDING(load_u64(a), load_u64(b));
}
