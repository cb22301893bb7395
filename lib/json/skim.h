/* lib/json/skim.h: finds the end of an array by its quotes and brackets, 64 bytes at a time,
 * without checking it.
 *
 * It is a fast path of document_skip(), for arrays that the scanner checks at another time. Without
 * it, the `formats` benchmark's reading takes 15% more instructions for a Firefox profile, and 50%
 * more for a speedscope file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zero it before the array's opening bracket. */
struct json_skim {
	uint64_t depth;
	bool in_string, escaped, done;
};

/* Returns the byte after the array and sets `done`, or else returns where to resume. It reads up to
 * 63 bytes past `end`; those must be more of the text, or hold no bracket. */
const char *json_skim_run(struct json_skim *skim, const char *at, const char *end);
