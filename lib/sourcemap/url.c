#include "lib/sourcemap/url.h"

#include "lib/base/alloc.h"
#include "lib/base/percent.h"

/* The length of "scheme://host", or 0. */
static size_t origin_bytes(struct str url)
{
	const char *slash = memchr(url.data, '/', url.len);

	if (!slash || slash == url.data ||
	    !str_starts_with(str_between(slash - 1, str_end(url)), "://"))
		return 0;

	struct str rest = str_between(slash + 2, str_end(url));

	return (size_t)(str_end(str_take_until(&rest, '/')) - url.data);
}

static struct str without_query(struct str url)
{
	struct str before = str_take_until(&url, '?');

	return str_take_until(&before, '#');
}

static void append_decoded(struct buffer *out, struct str url)
{
	for (struct str rest = without_query(url); rest.len;)
		buffer_append(out, &(unsigned char){ percent_take_byte(&rest) }, 1);
}

/* Frees `text`. */
static char *terminated(struct buffer *text)
{
	char *result = must_format("%.*s", STR_ARG(buffer_str(text)));

	buffer_free(text);
	return result;
}

/* Takes out "." and "..". Frees `url`. */
static char *normalized(struct buffer *url)
{
	struct str rest = buffer_str(url);
	struct buffer out = { 0 };
	size_t root = origin_bytes(rest), depth = 0;

	root += str_starts_with(str_after(rest, root), "/");
	buffer_append(&out, rest.data, root);
	for (rest = str_after(rest, root); rest.len;) {
		struct str name = str_take_until(&rest, '/');
		bool goes_up = str_is(name, "..");

		if (goes_up && depth) {
			depth--;
			out.len -= str_last_part(buffer_str(&out)).len;
			out.len -= out.len > root;
		} else if (name.len && !str_is(name, ".") && !(goes_up && root)) {
			buffer_format(&out, "%s%.*s", out.len > root ? "/" : "", STR_ARG(name));
			depth += !goes_up;
		}
	}
	buffer_free(url);
	return terminated(&out);
}

bool url_append_file_path(struct buffer *out, struct str url)
{
	if (!str_starts_with(url, "file://"))
		return false;
	append_decoded(out, str_after(url, origin_bytes(url)));
	return true;
}

char *url_simplify(struct str url)
{
	struct buffer out = { 0 };

	if (!url_append_file_path(&out, url))
		buffer_append_str(&out, origin_bytes(url) ? without_query(url) : url);
	return terminated(&out);
}

char *url_resolve(struct str base, struct str reference)
{
	struct buffer joined = { 0 };

	if (origin_bytes(reference))
		return url_simplify(reference);
	buffer_append(&joined, base.data,
		      str_starts_with(reference, "/") ? origin_bytes(base)
						      : base.len - str_last_part(base).len);
	append_decoded(&joined, reference);
	return normalized(&joined);
}

char *url_project_path(struct str url)
{
	struct buffer path = { 0 };
	struct str rest = str_after(url, origin_bytes(url));

	if (!str_starts_with(url, "webpack://") && !str_starts_with(url, "turbopack://"))
		return NULL;
	buffer_append_str(&path, without_query(str_after(rest, rest.len > 0)));
	return normalized(&path);
}
