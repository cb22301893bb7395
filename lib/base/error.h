/* lib/base/error.h: the sentence that goes with a negative errno, where the user needs one.
 *
 * A function that takes a `struct error` fills it in exactly when it fails, and does not log. The
 * caller that knows the context logs it once. There is nothing to free. */
#pragma once

#include "lib/base/compiler.h"

struct error {
	/* It may have several lines; the first says what is wrong. There is room for the longest
	 * path. */
	char text[8192];
};

/* Returns `err`, so that a failure is one statement: `return error_set(error, -EINVAL, ...)`.
 * An argument may be the error's own text, to put a context before it. */
int error_set(struct error *error, int err, const char *format, ...) PRINTF_LIKE(3);
