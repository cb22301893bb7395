/* lib/base/atomic_file.h: files that appear under their name only when they are complete.
 *
 * A file is written under a hidden name in the same directory, and then renamed. Everything here
 * blocks on the disk. A function that can fail returns 0 or a negative errno. */
#pragma once

#include <sys/types.h>

#include "lib/base/str.h"

struct atomic_file {
	int fd;
	char *path;
	char *hidden_path;
};

/* Returns `DIR/.NAME.PID.part`, which the caller frees. */
char *atomic_file_hidden_path(const char *path);
int atomic_file_open(struct atomic_file *file, const char *path, mode_t mode);
/* Renames the file to its path, replacing any file there. If `durable`, the content is synced
 * first; file_sync_name() then syncs the name. Closes and frees `file`, also on failure. */
int atomic_file_commit(struct atomic_file *file, bool durable);
/* Deletes the unfinished file. Does nothing if `file` is zeroed, failed to open or is committed. */
void atomic_file_discard(struct atomic_file *file);

/* Deletes the unfinished files in `dir` whose final names match the shell pattern. */
void atomic_file_remove_leftovers(const char *dir, const char *pattern);

/* Replaces a small file, with mode 0600, so that a crash leaves the old or the new content. Without
 * `syncs_name`, a power cut may bring the old content back. */
int atomic_file_replace(const char *path, struct str content, bool syncs_name);
