/* lib/json/skipper.h: finds the end of a JSON value that arrives in chunks, without storing it.
 *
 * It tracks only quotes and brackets, so it also gets past a malformed value. A quote ends a string
 * only if a comma, colon or closing bracket follows. In a string with an unknown escape,
 * backslashes are ordinary bytes, as in repair.h.
 *
 * Zero it at the value's first byte, then set the options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct json_skipper {
	/* Options: what ends a damaged value whose brackets are still open. */
	bool ends_with_line;
	bool ends_at_line_object; /* a line starts with `{`, within `max_indent` */
	bool ends_at_next_object; /* `,{` occurs outside the value's own arrays */
	uint64_t max_indent;
	const char *const *ends_at_keys; /* once `damaged`; may be NULL, and ends with NULL */
	bool is_text;                    /* ignore quotes and brackets */

	bool damaged; /* set at a stray quote, or as an option */
	bool done, at_key;
	bool in_string, after_quote, escaped, unescaped, at_line_start;
	char last_token, last_byte; /* outside strings, and anywhere; neither is a space */
	uint8_t hex_digits_due;
	uint64_t depth, indent;
	uint64_t arrays; /* a bit for each open bracket, the innermost lowest */
};

/* Returns where it stopped. Unless `done` is set, that is `end`, or a few bytes before it if it
 * must look ahead and this is not the `last` chunk. A NUL must follow `end`. */
const char *json_skipper_run(struct json_skipper *skipper, const char *at, const char *end,
			     bool last);
