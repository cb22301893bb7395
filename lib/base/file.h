/* lib/base/file.h: complete reads and writes, scratch files and directories.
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
/* These sync all names in `dir`, or the name `path`, so that they survive a power cut. */
int file_sync_dir(const char *dir);
int file_sync_name(const char *path);
/* Whether `path` is still a name of the open file. */
bool file_is_at(int fd, const char *path);

static inline bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Calls `visit` with the name of each entry of `dir` that matches the shell pattern. */
int file_list(const char *dir, const char *pattern, void (*visit)(void *context, const char *name),
	      void *context);
/* Appends a whole file, and puts a NUL after it. -EFBIG past `max_bytes`. */
int file_load(const char *path, size_t max_bytes, struct buffer *content);
