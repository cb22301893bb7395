/* lib/base/str.h: borrowed bytes with a length. They may hold NULs. */
#pragma once

#include <stdbool.h>
#include <string.h>

struct str {
	const char *data;
	size_t len;
};

#define STR(literal) ((struct str){ literal, sizeof(literal) - 1 })
/* The bytes of a number or a struct. */
#define STR_OF_VALUE(value) ((struct str){ (const char *)&(value), sizeof(value) })
/* For "%.*s". */
#define STR_ARG(s) (int)(s).len, (s).data

static inline struct str str_of(const char *text)
{
	return (struct str){ text, strlen(text) };
}

static inline struct str str_between(const char *start, const char *end)
{
	return (struct str){ start, (size_t)(end - start) };
}

static inline const char *str_end(struct str s)
{
	return s.data + s.len;
}

static inline struct str str_after(struct str s, size_t skipped)
{
	return (struct str){ s.data + skipped, s.len - skipped };
}

static inline bool str_equal(struct str a, struct str b)
{
	return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool str_is(struct str s, const char *text)
{
	return str_equal(s, str_of(text));
}

static inline bool str_starts_with(struct str s, const char *prefix)
{
	return s.len >= strlen(prefix) && memcmp(s.data, prefix, strlen(prefix)) == 0;
}

static inline bool str_ends_with(struct str s, const char *suffix)
{
	return s.len >= strlen(suffix) && str_is(str_after(s, s.len - strlen(suffix)), suffix);
}

/* Returns the text before the first `separator`, or all of it, and leaves what follows in `rest`.
 */
static inline struct str str_take_until(struct str *rest, char separator)
{
	const char *at = memchr(rest->data, separator, rest->len);
	struct str first = str_between(rest->data, at ? at : str_end(*rest));

	*rest = str_after(*rest, first.len + (at != NULL));
	return first;
}

/* What follows the last slash of a path, or all of it. */
static inline struct str str_last_part(struct str path)
{
	const char *slash = memrchr(path.data, '/', path.len);

	return slash ? str_between(slash + 1, str_end(path)) : path;
}
