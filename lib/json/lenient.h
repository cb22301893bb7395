/* lib/json/lenient.h: reads a value as a number or a text. A value of another type is skipped, and
 * is no error. */
#pragma once

#include "lib/json/scanner.h"

/* `raw` is empty if it is no number. */
ALWAYS_INLINE struct json_number json_take_number(struct json_scanner *scanner)
{
	if (likely(json_starts_number(json_peek(scanner))))
		return json_number(scanner);
	json_skip(scanner);
	return (struct json_number){ .raw = STR("") };
}

/* The number times 10^`scale`, rounded. False if there is none, or it is beyond 2^61, which
 * in nanoseconds on the wall clock is the year 2043. */
static inline bool json_number_scaled(struct json_number number, int scale, int64_t *scaled)
{
	struct fixed_point exact;

	if (!number.raw.len || !decimal_to_fixed_point(number.raw, scale, &exact) ||
	    exact.whole >= INT64_C(1) << 61 || exact.whole <= -(INT64_C(1) << 61))
		return false;
	*scaled = fixed_point_round(exact);
	return true;
}

ALWAYS_INLINE int64_t json_number_or(struct json_number number, int64_t otherwise)
{
	struct fixed_point exact;

	if (likely(number.is_integer))
		return number.integer;
	return number.raw.len && decimal_to_fixed_point(number.raw, 0, &exact) && !exact.fraction
		       ? exact.whole
		       : otherwise;
}

ALWAYS_INLINE int64_t json_take_integer(struct json_scanner *scanner, int64_t otherwise)
{
	return json_number_or(json_take_number(scanner), otherwise);
}

/* A string's text, a number as written, or nothing. */
static inline struct str json_take_text(struct json_scanner *scanner, struct buffer *scratch)
{
	return json_peek(scanner) == '"' ? json_text(json_string(scanner), scratch)
					 : json_take_number(scanner).raw;
}

/* Whether the value is an object that has one of `keys`, which end with NULL. Readers use it to
 * detect their format. */
bool json_has_member(struct json_scanner *scanner, const char *const *keys);
