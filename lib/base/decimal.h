/* lib/base/decimal.h: numbers to and from decimal text, exactly and without the C library's cost.
 */
#pragma once

#include <stdint.h>

#include "lib/base/bytes.h"
#include "lib/base/str.h"

/* Room for any put below, which may scribble past the end it returns. */
#define DECIMAL_MAX_BYTES 32
#define DECIMAL_FRACTION_ONE 1000000000

/* A number with nine more decimals, so that two can be added before they are rounded. */
struct fixed_point {
	int64_t whole; /* rounded down */
	uint32_t fraction;
};

/* Reads "-12.5e3" times 10^`scale`. False if it is no number, or beyond 2^62. */
bool decimal_to_fixed_point(struct str text, int scale, struct fixed_point *number);
/* Reads an optional minus and digits. False for anything else, or beyond int64. */
bool decimal_to_integer(struct str text, int64_t *number);
/* Reads any JSON number, NaN or Infinity. False for anything else. */
bool decimal_to_double(struct str text, double *number);

static inline int64_t fixed_point_round(struct fixed_point number)
{
	return number.whole + (number.fraction + DECIMAL_FRACTION_ONE / 2) / DECIMAL_FRACTION_ONE;
}

ALWAYS_INLINE bool is_digit(char c)
{
	return (unsigned char)(c - '0') < 10;
}

/* The value of a hexadecimal digit, or -1. */
ALWAYS_INLINE int hex_digit(char c)
{
	unsigned letter = (unsigned)(c | 0x20) - 'a';

	return is_digit(c) ? c - '0' : letter < 6 ? (int)letter + 10 : -1;
}

/* Reads up to eight digits at once and returns how many. Eight bytes must be readable. */
ALWAYS_INLINE unsigned decimal_take_eight(const char *at, uint64_t *value)
{
	uint64_t digits = load_u64(at) ^ 0x3030303030303030;
	uint64_t others = ((digits + 0x7676767676767676) | digits) & 0x8080808080808080;
	unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;

	digits = count ? digits << (64 - 8 * count) : 0;
	digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
	digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
	*value = (digits * 10000 + (digits >> 32)) & 0xffffffff;
	return count;
}

/* Reads all digits at `at` and returns the byte after them. Past 19 digits the value wraps. */
ALWAYS_INLINE const char *decimal_take_digits(const char *at, uint64_t *value)
{
	static const uint32_t tens[] = { 1,      10,      100,      1000,     10000,
					 100000, 1000000, 10000000, 100000000 };
	unsigned count = decimal_take_eight(at, value);

	while (count == 8) {
		uint64_t more;

		at += 8;
		count = decimal_take_eight(at, &more);
		*value = *value * tens[count] + more;
	}
	return at + count;
}

/* The eight digits of a value below 10^8, a byte each, the first in the lowest. */
ALWAYS_INLINE uint64_t decimal_spread_eight(uint64_t value)
{
	uint64_t fours = value / 10000 | value % 10000 << 32;
	uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
	uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
	uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;

	return tens | (twos - tens * 10) << 8;
}

char *put_large_unsigned(char *at, uint64_t value);

ALWAYS_INLINE char *put_unsigned(char *at, uint64_t value)
{
	if (value >= 100000000)
		return put_large_unsigned(at, value);

	uint64_t digits = decimal_spread_eight(value);
	unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;

	return put_u64(at, (digits | 0x3030303030303030) >> 8 * zeros) - zeros;
}

/* Writes `value` / 1000 with no more decimals than it needs: nanoseconds as microseconds. */
ALWAYS_INLINE char *put_thousandths(char *at, uint64_t value)
{
	unsigned rest = (unsigned)(value % 1000);

	at = put_unsigned(at, value / 1000);
	if (rest)
		*at++ = '.';
	for (; rest; rest = rest % 100 * 10)
		at = put_byte(at, '0' + rest / 100);
	return at;
}
