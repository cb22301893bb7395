/* lib/json/skim.h: finds the end of a long list by its quotes and brackets alone,
 * checking nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero it at the list's bracket. */
struct json_skim {
	uint64_t depth;
	bool in_string, escaped, done;
};

/* Returns the byte after the list, or else where it can go on: up to 63 bytes past `end`, which
 * must be readable, and hold no bracket unless they are part of the text. */
const char *json_skim_run(struct json_skim *skim, const char *at, const char *end);
