/* lib/json/repair.h: rewrites a value that the scanner has refused as valid JSON.
 *
 * It corrects the mistakes of tracers that print their own JSON, where only one meaning is
 * possible: unescaped backslashes, numbers in a locale's or printf's spelling, Python's constants,
 * and trailing commas. */
#pragma once

#include "lib/json/scanner.h"

/* What a comma inside a number stands for. */
enum json_comma {
	JSON_COMMA_UNKNOWN,
	JSON_COMMA_DECIMAL,
	JSON_COMMA_THOUSANDS,
};

struct json_repair {
	/* What commas meant in the sender's earlier values; this value updates it. 1,234 is
	 * ambiguous unless this, or another number in the value, decides. */
	enum json_comma comma;
	const char *const *stop_keys; /* may be NULL; ends with NULL */

	bool stopped;       /* the value is an object with one of `stop_keys`, and was left there */
	struct buffer text; /* the caller frees it */
};

/* Takes one value. For a mistake that it cannot correct, it fails as json_skip() does. */
void json_repair(struct json_scanner *scanner, struct json_repair *repair);
/* Whether it is NaN or infinity in any spelling. A repair makes a string of such a word. */
bool json_names_non_finite(struct str word);
