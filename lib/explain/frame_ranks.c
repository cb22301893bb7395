#include "lib/explain/frame_ranks.h"

#include <ctype.h>

#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/sourcemap/url.h"

static bool contains(struct str text, const char *part)
{
	return memmem(text.data, text.len, part, strlen(part));
}

/* Only the packages of Go's own library lie directly under src. */
static bool is_of_go_library(struct str name, struct str file)
{
	if (!str_ends_with(file, ".go") && !str_ends_with(file, ".s"))
		return false;

	struct str package = str_take_until(&name, '.');
	char *dir = must_format("/src/%.*s/", STR_ARG(package));
	bool is_in_dir = contains(file, dir) || str_starts_with(file, dir + strlen("/src/"));

	free(dir);
	return str_is(package, "runtime") || (is_in_dir && !str_is(package, "main"));
}

static enum frame_rank rank_frame(const struct catalog *catalog, struct frame frame)
{
	struct str name = catalog_text(catalog, frame.name),
		   file = catalog_text(catalog, frame.file);

	if (!file.len && str_is(name, "(garbage collector)"))
		return FRAME_GC;
	if (!file.len && str_starts_with(name, "(") && str_ends_with(name, ")"))
		return FRAME_PLACEHOLDER;
	if (!file.len || !frame.line || str_starts_with(file, "node:") ||
	    str_starts_with(file, "wasm:") || contains(file, "/traced-client/") ||
	    contains(file, "/clients/node/lib/"))
		return FRAME_RUNTIME;
	if (is_of_go_library(name, file))
		return FRAME_RUNTIME;
	return contains(file, "node_modules/") || contains(file, "/pkg/mod/") ? FRAME_DEPENDENCY
									      : FRAME_APPLICATION;
}

/* V8 names a module by its URL, and a hold names it by its path and gives no column. */
static uint32_t add_function(struct catalog *catalog, struct frame frame)
{
	struct buffer path = { 0 };

	if (url_append_file_path(&path, catalog_text(catalog, frame.file)) &&
	    utf8_is_valid(buffer_str(&path)))
		frame.file = catalog_add_own_text(catalog, buffer_str(&path));
	buffer_free(&path);
	frame.column = 0;
	return catalog_add_frame(catalog, frame);
}

struct ranked_frame frame_ranks_get(struct frame_ranks *ranks, uint32_t number)
{
	ARRAY_RESERVE(ranks->frames, ranks->capacity, number + 1ul);
	if (!ranks->frames[number].rank) {
		struct frame frame = catalog_frame(ranks->catalog, number);
		struct str name = catalog_text(ranks->catalog, frame.name);

		ranks->frames[number].is_constructor = name.len &&
						       isupper((unsigned char)*name.data) &&
						       !memchr(name.data, '.', name.len);
		ranks->frames[number].rank = rank_frame(ranks->catalog, frame);
		ranks->frames[number].function = add_function(ranks->catalog, frame);
	}
	return ranks->frames[number];
}
