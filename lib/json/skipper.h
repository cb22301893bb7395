/* lib/json/skipper.h: finds the end of a JSON value that comes in pieces, keeping none of it.
 *
 * It follows only quotes and brackets, so it also gets past a malformed value. A quote ends a
 * string only if what follows could follow a string, and backslashes count as in repair.h.
 * Zero it at the value's first byte, then set the options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct json_skipper {
	/* Options: signs that a damaged value is over although its brackets are open. */
	bool ends_with_line;
	bool ends_at_line_object; /* a line starts with `{`, within `max_indent` */
	bool ends_at_next_object; /* `,{` stands where only the list around the value can have it */
	uint64_t max_indent;
	const char *const *ends_at_keys; /* once `damaged`; may be NULL, and ends with NULL */
	bool is_text;                    /* quotes and brackets mean nothing */

	bool damaged; /* set at a stray quote, or as an option */
	bool done, at_key;
	bool in_string, after_quote, escaped, unescaped, at_line_start;
	char last_token, last_byte; /* outside strings, and anywhere; neither is a space */
	uint8_t hex_digits_due;
	uint64_t depth, indent;
	uint64_t arrays; /* a bit for each open bracket, the innermost lowest */
};

/* Returns where it stopped. Short of `done` that is `end`, or a few bytes before it if the next
 * ones decide and this is not the `last` piece. A NUL follows `end`. */
const char *json_skipper_run(struct json_skipper *skipper, const char *at, const char *end,
			     bool last);
