#include "lib/sourcemap/copies.h"

#include <errno.h>
#include <fts.h>

#include "lib/base/alloc.h"

static struct str without_map_suffix(struct str path)
{
	path.len -= str_ends_with(path, ".map") ? strlen(".map") : 0;
	return path;
}

static int compare_with_name(struct str name, const char *path)
{
	struct str other = str_last_part(without_map_suffix(str_of(path)));

	return name.len != other.len ? ASCENDING(name.len, other.len)
				     : memcmp(name.data, other.data, name.len);
}

/* A script comes just before its map. */
static int by_name(const void *a, const void *b)
{
	const char *left = *(char *const *)a, *right = *(char *const *)b;
	int order = compare_with_name(str_last_part(without_map_suffix(str_of(left))), right);

	return order ? order : strcmp(left, right);
}

int copies_list(struct copies *copies, const char *dir)
{
	char *roots[] = { realpath(dir, NULL), NULL };
	FTS *tree = roots[0] ? fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
	int err = tree ? 0 : -errno;

	for (const FTSENT *entry; tree && !err && (entry = fts_read(tree));) {
		bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SL;

		if (!entry->fts_level && (is_file || entry->fts_errno)) {
			err = is_file ? -ENOTDIR : -entry->fts_errno;
		} else if (copies->count == COPIES_MAX_FILES) {
			err = -E2BIG;
		} else if (is_file) {
			ARRAY_RESERVE(copies->paths, copies->capacity, copies->count + 1);
			copies->paths[copies->count++] = must_strdup(entry->fts_path);
		}
	}
	if (tree)
		fts_close(tree);
	free(roots[0]);
	if (copies->count)
		qsort(copies->paths, copies->count, sizeof(char *), by_name);
	return err;
}

static size_t count_shared_names(struct str a, struct str b)
{
	for (size_t count = 0;; count++) {
		struct str name = str_last_part(a);

		if (!name.len || !str_equal(name, str_last_part(b)))
			return count;
		a.len -= MIN(a.len, name.len + 1);
		b.len -= MIN(b.len, name.len + 1);
	}
}

static size_t first_with_name(const struct copies *copies, struct str name)
{
	size_t low = 0, high = copies->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_with_name(name, copies->paths[middle]) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t copies_match(const struct copies *copies, struct str url,
		    struct copy_match matches[COPIES_MAX_MATCHES])
{
	struct str name = str_last_part(url), previous = STR("");
	size_t count = 0;

	for (size_t i = first_with_name(copies, name);
	     i < copies->count && !compare_with_name(name, copies->paths[i]); i++) {
		struct str script = without_map_suffix(str_of(copies->paths[i]));
		struct copy_match match = { copies->paths[i], count_shared_names(url, script) };
		size_t at = count;

		/* A map beside its script is reached through that, and checked against it. */
		if (str_equal(script, previous))
			continue;
		previous = script;
		for (; at && matches[at - 1].shared_names < match.shared_names; at--)
			if (at < COPIES_MAX_MATCHES)
				matches[at] = matches[at - 1];
		if (at < COPIES_MAX_MATCHES)
			matches[at] = match;
		count = MIN(count + 1, COPIES_MAX_MATCHES);
	}
	return count;
}

void copies_free(struct copies *copies)
{
	for (size_t i = 0; i < copies->count; i++)
		free(copies->paths[i]);
	free(copies->paths);
	*copies = (struct copies){ 0 };
}
