/* daemon/sources/tail/log_file.h: opens, reads and finds again a log on disk.
 *
 * Everything here but the window's functions blocks on the disk, and knows nothing of the intake.
 */
#pragma once

#include "daemon/sources/tail/tail_offset.h"
#include "lib/base/map.h"
#include "lib/read/stream.h"

/* Whether `status` is of the file that the source offset was made for. */
bool log_file_is(const struct tail_offset *resume_at, const struct stat *status);
/* Returns a descriptor or a negative errno; -ENOENT also if another file is at `path`. */
int log_file_open(const struct tail_offset *resume_at, const char *path, struct stat *status);
/* Where an open file is now, to be freed. NULL if that cannot be told. */
char *log_file_path(int fd);
/* The part of `path` up to and with its last slash, to be freed. */
char *log_file_directory(const char *path);

struct log_range {
	uint64_t offset, end;
	uint64_t before_hash; /* of the bytes before `offset` */
	bool is_final;        /* nothing will be written into a hole at its end */
};

enum log_read {
	LOG_ADVANCED,
	LOG_AT_END,  /* only a hole is left */
	LOG_CHANGED, /* the bytes before the range are no longer the same */
};

/* A piece of a log in memory, with the bytes before it that a source offset's hashes may need. */
struct log_window {
	struct chunk *chunk; /* set by the owner */
	uint64_t offset;     /* of the chunk's data in the file */
	size_t len, before_len;
	char before[TAIL_HEAD_BYTES];
};

/* Reads the start of the range into the window, or skips a hole and leaves the window empty. */
enum log_read log_file_read(int fd, struct log_range *range, struct log_window *window);
/* Moves the source offset to `offset`, which is not past the window. A hash of bytes that are not
 * in the window becomes TAIL_HASH_UNKNOWN. */
void log_window_advance_offset(const struct log_window *window, struct tail_offset *resume_at,
			       uint64_t offset);
/* Drops the first `len` bytes. */
void log_window_skip(struct log_window *window, size_t len);
/* Whether nothing but a hole follows `offset`. */
bool log_file_ends_at(int fd, uint64_t offset);

/* The names in some directories by inode, so that each is listed once. A zeroed one is empty. */
struct inode_index {
	struct map name_of_inode;
	struct buffer names;
};

/* Looks for the file at `path` and in that directory, on whichever device that is now. Returns its
 * path, to be freed, or NULL. */
char *log_file_locate(struct inode_index *index, const struct tail_offset *resume_at,
		      const char *path, struct stat *status);
/* For a file that was not located: whether its file system is mounted, so that it is gone. */
bool log_file_is_gone(struct inode_index *index, const struct tail_offset *resume_at,
		      const char *path);
void inode_index_free(struct inode_index *index);
