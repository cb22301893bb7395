/* lib/base/file.h: whole reads and writes, scratch files, and files that appear only when whole.
 *
 * Everything here blocks on the disk, and returns a negative errno on failure. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "lib/base/buffer.h"

int file_write(int fd, const void *data, size_t len);
int file_write_at(int fd, const void *data, size_t len, uint64_t offset);
/* Returns the bytes read: fewer than `len` only at the end of the file. */
ssize_t file_read_at(int fd, void *data, size_t len, uint64_t offset);
/* Returns the descriptor of a new file in `dir` that has no name. */
int file_open_scratch(const char *dir);
/* When the file was created, or 0 if the file system does not say. */
int64_t file_birth_ns(int fd);
/* Like `mkdir -p`; `mode` is for the last directory. */
int file_make_dirs(const char *path, mode_t mode);
/* Make all names in `dir`, or the name `path`, survive a power cut. */
int file_sync_dir(const char *dir);
int file_sync_name(const char *path);
/* Whether `path` is still a name of the open file. */
bool file_is_at(int fd, const char *path);

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A file under construction, hidden beside its final name. */
struct atomic_file {
	int fd;
	char *path;
	char *hidden_path;
};

/* `DIR/.NAME.PID.part`, to be freed. */
char *atomic_file_hidden_path(const char *path);
int atomic_file_open(struct atomic_file *atomic_file, const char *path, mode_t mode);
/* Gives the file its name, replacing any other; if `durable`, only once its content would
 * survive a power cut. The name does after file_sync_name(). Releases the atomic file either way.
 */
int atomic_file_commit(struct atomic_file *atomic_file, bool durable);
/* Harmless on an atomic file that is zeroed, failed to open or is published. */
void atomic_file_discard(struct atomic_file *atomic_file);

/* Removes the unfinished files that dead processes left in `dir`, of files whose names match
 * `pattern`. */
void atomic_file_remove_leftovers(const char *dir, const char *pattern);

/* Calls `visit` with the name of each entry of `dir` that matches the shell pattern. */
int file_list(const char *dir, const char *pattern, void (*visit)(void *context, const char *name),
	      void *context);
/* Appends a whole file, and puts a NUL after it. -EFBIG past `max_bytes`. */
int file_load(const char *path, size_t max_bytes, struct buffer *content);
/* Replaces a small private file so that a crash leaves the old or the new content. Without
 * `syncs_name`, a power cut may bring the old one back. */
int file_replace(const char *path, struct str content, bool syncs_name);
