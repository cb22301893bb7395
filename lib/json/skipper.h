/* lib/json/skipper.h: finds the end of a JSON value that comes in pieces, keeping none of it.
 *
 * It follows only quotes and brackets, so it also gets past a malformed value.
 * Zero it at the value's first byte, then set the options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct json_skipper {
	/* Options: signs that a damaged value is over although its brackets are open. */
	bool ends_with_line;
	bool ends_at_line_object;   /* a line starts with `{`, within `max_indent` */
	bool ends_at_quoted_object; /* `,{"` and a letter inside a string: a quote is missing */
	uint64_t max_indent;

	bool done;
	bool in_string, escaped, at_line_start;
	char last_token;
	uint64_t depth, indent;
};

/* Returns where it stopped. Short of `done` that is `end`, or up to three bytes
 * before it if the next ones decide and this is not the `last` piece. */
const char *json_skipper_run(struct json_skipper *skipper, const char *at, const char *end,
			     bool last);
