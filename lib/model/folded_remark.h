/* lib/model/folded_remark.h: tells a remark that ends in a number from a folded stack. */
#pragma once

#include "lib/base/str.h"

/* `text` is a line up to its count. A stack may start with the same marks, as Ruby's "#<Class:A>#b"
 * and the path "//base/a" do. So a remark is a "# key: 100", several words, or "# word 100" in the
 * header, which is all before the first stack. */
static inline bool folded_is_remark(struct str text, bool is_in_header)
{
	if (!str_starts_with(text, "#") && !str_starts_with(text, "//"))
		return false;

	struct str rest = text;

	while (rest.len && *rest.data == *text.data)
		rest = str_after(rest, 1);

	bool is_spaced = !rest.len || *rest.data == ' ' || *rest.data == '\t';

	if (memchr(rest.data, ';', rest.len))
		return is_spaced && memmem(rest.data, rest.len, ": ", 2);
	return str_ends_with(rest, ":") ||
	       (is_spaced &&
		(is_in_header || !rest.len || memchr(rest.data + 1, ' ', rest.len - 1)));
}
