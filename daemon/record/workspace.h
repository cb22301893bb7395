/* daemon/record/workspace.h: the directories that last for one recording. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Absolute paths that need no quoting in PATH, a shell, a pattern or V8's flags. */
struct workspace {
	char *dir; /* private */
	char *socket, *control;
	char *logs;     /* a directory, for v8.log files */
	char *segments; /* a directory, for what the collector writes */
	/* Apart from `dir`, and readable by all: a Node of any user must be able to load what
	 * NODE_OPTIONS and PATH name. It holds nothing of the recording. */
	char *public_dir;
};

/* Makes it in `parent`, or in /var/tmp if that name is too long for a socket or has special
 * characters. */
int workspace_create(struct workspace *workspace, const char *parent, struct error *error);
/* Both also remove whatever is in the directory. */
void workspace_remove_segments(const struct workspace *workspace);
void workspace_remove(const struct workspace *workspace);
void workspace_free(struct workspace *workspace);
