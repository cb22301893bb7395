#include "daemon/base/path.h"

#include <limits.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* As many as the kernel follows. */
#define MAX_LINKS 40

/* A path, split where it stops existing. */
struct resolved {
	struct buffer existing, missing; /* `missing` has a slash before each part */
	unsigned link_count;
};

static void add_path(struct resolved *resolved, const char *path);

static void add_part(struct resolved *resolved, struct str part)
{
	struct buffer *missing = &resolved->missing;

	if (missing->len && str_is(part, "..")) {
		missing->len =
			(size_t)((char *)memrchr(missing->data, '/', missing->len) - missing->data);
		return;
	}

	char *next = must_format("%s/%.*s", resolved->existing.data, STR_ARG(part));
	char target[PATH_MAX] = "";

	if (!missing->len && access(next, F_OK) == 0)
		buffer_format(&resolved->existing, "/%.*s", STR_ARG(part));
	else if (!missing->len && resolved->link_count++ < MAX_LINKS &&
		 readlink(next, target, sizeof(target) - 1) > 0)
		add_path(resolved, target);
	else
		buffer_format(missing, "/%.*s", STR_ARG(part));
	free(next);
}

static void add_path(struct resolved *resolved, const char *path)
{
	if (*path == '/' || !resolved->existing.len) {
		resolved->existing.len = 0;
		buffer_format(&resolved->existing, *path == '/' ? "/" : ".");
	}
	for (const char *at = path; *at; at += strspn(at, "/")) {
		struct str part = { at, strcspn(at, "/") };

		if (part.len && !str_is(part, "."))
			add_part(resolved, part);
		at += part.len;
	}
}

bool is_same_path(const char *a, const char *b)
{
	struct resolved both[2] = { 0 };
	struct stat first, second;

	add_path(&both[0], a);
	add_path(&both[1], b);

	bool is_same = str_equal(buffer_str(&both[0].missing), buffer_str(&both[1].missing)) &&
		       stat(both[0].existing.data, &first) == 0 &&
		       stat(both[1].existing.data, &second) == 0 && file_is_same(&first, &second);

	for (size_t i = 0; i < COUNT_OF(both); i++) {
		buffer_free(&both[i].existing);
		buffer_free(&both[i].missing);
	}
	return is_same;
}
