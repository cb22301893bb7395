/* lib/json/repair.h: rewrites, as JSON, a value that the scanner has refused.
 *
 * It mends what a tracer that prints its own JSON gets wrong, where that has only one meaning:
 * unescaped backslashes, numbers in a locale's or printf's spelling, Python's constants, and a
 * comma too many. */
#pragma once

#include "lib/json/scanner.h"

/* What a comma inside a number stands for. */
enum json_comma {
	JSON_COMMA_UNKNOWN,
	JSON_COMMA_DECIMAL,
	JSON_COMMA_THOUSANDS,
};

struct json_repair {
	/* As the sender's earlier values have shown it; updated from this one. Only this, or
	 * another number in the value, can tell what 1,234 is. */
	enum json_comma comma;
	const char *const *stop_keys; /* may be NULL; ends with NULL */

	bool stopped;       /* the value is an object with one of `stop_keys`, and was left there */
	struct buffer text; /* the caller frees it */
};

/* Takes one value, and fails as json_skip() does for a flaw that it cannot mend. */
void json_repair(struct json_scanner *scanner, struct json_repair *repair);
/* Whether it is NaN or infinity in any spelling. A repair makes a string of such a word. */
bool json_names_non_finite(struct str word);
