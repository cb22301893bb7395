/* lib/sourcemap/copies.h: a directory with the scripts or maps of another machine. */
#pragma once

#include "lib/base/str.h"

#define COPIES_MAX_FILES 1000000
#define COPIES_MAX_MATCHES 16

/* A zeroed one is empty. */
struct copies {
	char **paths; /* absolute */
	size_t count, capacity;
};

struct copy_match {
	const char *path;
	size_t shared_names; /* how many names at the end of both paths are equal */
};

/* Lists all files below `dir`. Returns 0 or a negative errno: -E2BIG past COPIES_MAX_FILES. */
int copies_list(struct copies *copies, const char *dir);
/* Finds the scripts and maps with the base name of `url`, the best first, and returns how many. */
size_t copies_match(const struct copies *copies, struct str url,
		    struct copy_match matches[COPIES_MAX_MATCHES]);
void copies_free(struct copies *copies);
