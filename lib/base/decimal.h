/* lib/base/decimal.h: numbers to and from decimal text, exactly and without the C
 * library's cost. */
#pragma once

#include <stdint.h>

#include "lib/base/bytes.h"
#include "lib/base/str.h"

/* The room that each put function below needs. It may overwrite bytes past the end that it
 * returns. */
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
	if (likely(!number.fraction))
		return number.whole;
	return number.whole + (number.fraction + DECIMAL_FRACTION_ONE / 2) / DECIMAL_FRACTION_ONE;
}

ALWAYS_INLINE bool is_digit(char c)
{
	return (unsigned char)(c - '0') < 10;
}

extern const uint8_t hex_digits_plus_one[256];

/* The value of a hexadecimal digit, or -1. A table avoids a branch that would be mispredicted. */
ALWAYS_INLINE int hex_digit(char c)
{
	return hex_digits_plus_one[(unsigned char)c] - 1;
}

/* Reads up to eight digits at once and returns how many. Eight bytes must be readable. */
ALWAYS_INLINE unsigned decimal_take_eight(const char *at, uint64_t *value)
{
	uint64_t digits = load_u64(at) ^ 0x3030303030303030;
	uint64_t others = ((digits + 0x7676767676767676) | digits) & 0x8080808080808080;
	unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;

	digits = count ? digits << (64 - 8 * count) : 0;
	digits = (digits * (1 + (10 << 8)) >> 8) & 0x00ff00ff00ff00ff;
	digits = (digits * (1 + (100 << 16)) >> 16) & 0x0000ffff0000ffff;
	*value = digits * (1 + (UINT64_C(10000) << 32)) >> 32;
	return count;
}

/* The same for hexadecimal digits. */
ALWAYS_INLINE unsigned hex_take_eight(const char *at, uint64_t *value)
{
	const uint64_t ones = 0x0101010101010101;
	uint64_t word = load_u64(at), ascii = word & ones * 0x7f, lower = ascii | ones * 0x20;
	uint64_t digits = (ascii + ones * (0x80 - '0')) & ~(ascii + ones * (0x7f - '9'));
	uint64_t letters = (lower + ones * (0x80 - 'a')) & ~(lower + ones * (0x7f - 'f'));
	uint64_t others = (~(digits | letters) | word) & ones * 0x80;
	unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;

	word = (word & ones * 0x0f) + (word >> 6 & ones) * 9;
	word = count ? __builtin_bswap64(word) >> (64 - 8 * count) : 0;
	word = (word | word >> 4) & 0x00ff00ff00ff00ff;
	word = (word | word >> 8) & 0x0000ffff0000ffff;
	*value = (word | word >> 16) & 0xffffffff;
	return count;
}

/* Reads up to sixteen hexadecimal digits and returns the byte after them. */
ALWAYS_INLINE const char *hex_take_digits(const char *at, uint64_t *value)
{
	unsigned count = hex_take_eight(at, value);
	uint64_t low;

	if (count < 8)
		return at + count;
	count = hex_take_eight(at + 8, &low);
	*value = *value << 4 * count | low;
	return at + 8 + count;
}

/* Reads four digits. False if any of the four bytes is not a digit. */
ALWAYS_INLINE bool decimal_take_four(const char *at, uint32_t *value)
{
	uint32_t digits = load_u32(at) ^ 0x30303030;

	*value = ((digits * (1 + (10 << 8)) >> 8) & 0x00ff00ff) * (1 + (100 << 16)) >> 16;
	return !(((digits + 0x76767676) | digits) & 0x80808080);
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

/* "00" to "99" */
extern const char decimal_pairs[201];

/* The four ASCII digits of a value below 10,000, with leading zeros. */
ALWAYS_INLINE uint32_t decimal_four_digits(unsigned value)
{
	uint16_t high, low;

	memcpy(&high, &decimal_pairs[2 * (size_t)(value / 100)], sizeof(high));
	memcpy(&low, &decimal_pairs[2 * (size_t)(value % 100)], sizeof(low));
	return high | (uint32_t)low << 16;
}

ALWAYS_INLINE char *put_four_digits(char *at, unsigned value)
{
	return put_bytes(at, &(uint32_t){ decimal_four_digits(value) }, sizeof(uint32_t));
}

ALWAYS_INLINE char *put_unsigned(char *at, uint64_t value)
{
	if (value < 10000) {
		unsigned missing = (unsigned)(value < 1000) + (value < 100) + (value < 10);

		return put_bytes(at,
				 &(uint32_t){ decimal_four_digits((unsigned)value) >> 8 * missing },
				 sizeof(uint32_t)) -
		       missing;
	}
	if (value >= 100000000)
		return put_large_unsigned(at, value);

	uint64_t digits = decimal_spread_eight(value);
	unsigned zeros = (unsigned)__builtin_ctzll(digits) / 8;

	return put_u64(at, (digits | 0x3030303030303030) >> 8 * zeros) - zeros;
}

/* Writes a point and as many decimals as it takes, or nothing for 0. */
ALWAYS_INLINE char *put_decimals(char *at, unsigned thousandths)
{
	if (!thousandths)
		return at;
	put_four_digits(at, thousandths);
	*at = '.';
	return at + 4 - (thousandths % 10 == 0) - (thousandths % 100 == 0);
}

/* Writes `value` / 1000 with no more decimals than it needs: nanoseconds as microseconds. */
ALWAYS_INLINE char *put_thousandths(char *at, uint64_t value)
{
	return put_decimals(put_unsigned(at, value / 1000), (unsigned)(value % 1000));
}
