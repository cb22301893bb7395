#include "lib/base/decimal.h"

#include "lib/base/alloc.h"

#define FIXED_POINT_LIMIT (INT64_C(1) << 62)
#define FRACTION_DIGITS 9

const char decimal_pairs[201] = "00010203040506070809101112131415161718192021222324"
				"25262728293031323334353637383940414243444546474849"
				"50515253545556575859606162636465666768697071727374"
				"75767778798081828384858687888990919293949596979899";

const uint8_t hex_digits_plus_one[256] = {
	['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,
	['6'] = 7,  ['7'] = 8,  ['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12,
	['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16, ['A'] = 11, ['B'] = 12,
	['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16
};

/* The parts of a number's text. The digits are those before and after the point. */
struct parts {
	bool negative;
	struct str whole, decimals;
	int64_t exponent;
};

static struct str take_digits(struct str *text)
{
	struct str digits = { text->data, 0 };

	while (digits.len < text->len && is_digit(digits.data[digits.len]))
		digits.len++;
	*text = str_after(*text, digits.len);
	return digits;
}

static bool take(struct str *text, char wanted)
{
	if (!text->len || *text->data != wanted)
		return false;
	*text = str_after(*text, 1);
	return true;
}

static bool split(struct str text, struct parts *parts)
{
	*parts = (struct parts){ .negative = take(&text, '-') };
	parts->whole = take_digits(&text);
	if (take(&text, '.'))
		parts->decimals = take_digits(&text);
	if (take(&text, 'e') || take(&text, 'E')) {
		bool negative = !take(&text, '+') && take(&text, '-');
		struct str digits = take_digits(&text);

		if (!digits.len)
			return false;
		for (size_t i = 0; i < digits.len && parts->exponent < INT32_MAX; i++)
			parts->exponent = parts->exponent * 10 + digits.data[i] - '0';
		if (negative)
			parts->exponent = -parts->exponent;
	}
	return !text.len && (parts->whole.len || parts->decimals.len);
}

/* Digit `i`, counting across the point, or 0 if `i` is out of range. */
static int digit_at(const struct parts *parts, int64_t i)
{
	size_t index = (size_t)i;

	if (index < parts->whole.len)
		return parts->whole.data[index] - '0';
	index -= parts->whole.len;
	return i >= 0 && index < parts->decimals.len ? parts->decimals.data[index] - '0' : 0;
}

bool decimal_to_fixed_point(struct str text, int scale, struct fixed_point *number)
{
	struct parts parts;

	if (!split(text, &parts))
		return false;

	int64_t count = (int64_t)(parts.whole.len + parts.decimals.len);
	int64_t point = (int64_t)parts.whole.len + parts.exponent + scale;
	int64_t whole = 0;
	uint32_t fraction = 0;

	for (int64_t i = 0; i < point && (whole || i < count); i++) {
		if (whole >= FIXED_POINT_LIMIT / 10)
			return false;
		whole = whole * 10 + digit_at(&parts, i);
	}
	for (int64_t i = point; point < count && i < point + FRACTION_DIGITS; i++)
		fraction = fraction * 10 + (uint32_t)digit_at(&parts, i);
	if (parts.negative && fraction)
		*number = (struct fixed_point){ -whole - 1, DECIMAL_FRACTION_ONE - fraction };
	else
		*number = (struct fixed_point){ parts.negative ? -whole : whole, fraction };
	return true;
}

bool decimal_to_integer(struct str text, int64_t *number)
{
	int sign = take(&text, '-') ? -1 : 1;
	struct str digits = take_digits(&text);

	*number = 0;
	for (size_t i = 0; i < digits.len; i++)
		if (__builtin_mul_overflow(*number, 10, number) ||
		    __builtin_add_overflow(*number, sign * (digits.data[i] - '0'), number))
			return false;
	return digits.len && !text.len;
}

/* Up to 2^53 both are exact doubles, so one division rounds correctly. Beyond that, the quotient is
 * made with over 55 bits, of which the last tells whether anything remains. */
static double divide(uint64_t digits, uint64_t divisor)
{
	if (digits < UINT64_C(1) << 53)
		return (double)digits / (double)divisor;

	__extension__ unsigned __int128 scaled = (unsigned __int128)digits << 64,
					quotient = scaled / divisor;

	return (double)(quotient | (quotient * divisor != scaled)) * 0x1p-64;
}

static bool to_short_double(struct str text, double *number)
{
	bool negative = take(&text, '-'), has_point = false;
	uint64_t digits = 0, divisor = 1;

	if (text.len > 19 || !text.len || !is_digit(*text.data))
		return false;
	for (size_t i = 0; i < text.len; i++) {
		if (is_digit(text.data[i])) {
			digits = digits * 10 + (uint64_t)(text.data[i] - '0');
			divisor *= has_point ? 10 : 1;
		} else if (text.data[i] != '.' || has_point) {
			return false;
		} else {
			has_point = true;
		}
	}
	*number = negative ? -divide(digits, divisor) : divide(digits, divisor);
	return true;
}

bool decimal_to_double(struct str text, double *number)
{
	struct parts parts;

	if (to_short_double(text, number))
		return true;
	if (!split(text, &parts) && !str_is(text, "NaN") && !str_is(text, "Infinity") &&
	    !str_is(text, "-Infinity"))
		return false;

	char *terminated = memcpy(must_alloc(text.len + 1), text.data, text.len);

	*number = strtod(terminated, NULL);
	free(terminated);
	return true;
}

char *put_large_unsigned(char *at, uint64_t value)
{
	at = put_unsigned(at, value / 100000000);
	return put_u64(at, decimal_spread_eight(value % 100000000) | 0x3030303030303030);
}
