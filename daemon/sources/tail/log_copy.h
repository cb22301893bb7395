/* daemon/sources/tail/log_copy.h: decides by name and content whether one log is a copy of another.
 *
 * Content is not enough, because two runs of a program may log the same lines. Functions that take
 * a descriptor block on the disk. */
#pragma once

#include "daemon/sources/tail/tail_offset.h"

/* A path without its extension. */
struct str log_stem(const char *path);
/* The length of a path like `app.log.1` or `app.log-20270104` without that number; else 0. */
size_t log_unnumbered_len(const char *path);

/* How many bytes two logs of these names must share for one to be a copy. UINT64_MAX if the names
 * have nothing to do with each other. */
uint64_t log_copy_min_bytes(const char *original, const char *copy);
/* For names that suggest a copy only weakly. Logs of one program often start alike. */
#define LOG_COPY_CONVINCING_BYTES KiB

/* Whether two files seem to have the same first `len` bytes. */
bool log_copy_starts_alike(int fd, int other_fd, uint64_t len);
/* Sets `resume_at` to where reading continues in a copy of `size` bytes: the original's source
 * offset, or the end of the copy if that comes first. */
void log_copy_resume_offset(const struct tail_offset *original, int fd, uint64_t size,
			    struct tail_offset *resume_at);
/* Whether a file has the bytes that were read from the original, or the first part of them. */
bool log_copy_fits(const struct tail_offset *original, int fd, uint64_t size);
/* Whether it starts like a log that we read, and not like a compressed one. */
bool log_copy_is_readable(int fd);
