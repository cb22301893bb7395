#include "lib/model/args.h"

/* Merging compares every pair of keys. Past this limit the args of both sides are kept, and viewers
 * show the last of each key. */
#define MERGE_MAX_BYTES (16 * KiB)

struct arg arg_take_whole(const struct catalog *catalog, const char **at)
{
	struct arg arg = arg_take(catalog, at);

	if (!arg_has_entries(arg.type))
		return arg;

	const char *start = *at;

	for (size_t depth = 1; depth;) {
		enum arg_type type = arg_take(NULL, at).type;

		depth += arg_has_entries(type);
		depth -= type == ARG_END;
	}
	arg.text = str_between(start, *at - 1);
	return arg;
}

struct arg args_find(const struct catalog *catalog, struct str args, uint32_t key)
{
	struct arg found = { .type = ARG_END };

	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(catalog, &at);

		if (arg.key == key)
			found = arg;
	}
	return found;
}

void args_merge(struct buffer *out, struct str earlier, struct str later)
{
	if (!earlier.len || !later.len || MAX(earlier.len, later.len) > MERGE_MAX_BYTES) {
		buffer_append_str(out, earlier);
		buffer_append_str(out, later);
		return;
	}
	for (const char *at = earlier.data, *start = at; at < str_end(earlier); start = at)
		if (args_find(NULL, later, arg_take_whole(NULL, &at).key).type == ARG_END)
			buffer_append_str(out, str_between(start, at));
	for (const char *at = later.data, *start = at; at < str_end(later); start = at) {
		struct arg arg = arg_take_whole(NULL, &at);
		/* Only the last of a repeated key counts, and merging into each could square the
		 * size. */
		struct arg before =
			arg.type == ARG_OBJECT &&
					args_find(NULL, later, arg.key).text.data == arg.text.data
				? args_find(NULL, earlier, arg.key)
				: (struct arg){ 0 };

		if (before.type == ARG_OBJECT) {
			arg_append(out, (struct arg){ .type = ARG_OBJECT, .key = arg.key });
			args_merge(out, before.text, arg.text);
			arg_append(out, (struct arg){ .type = ARG_END });
		} else {
			buffer_append_str(out, str_between(start, at));
		}
	}
}
