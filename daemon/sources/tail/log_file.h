/* daemon/sources/tail/log_file.h: opens, reads and finds again a log on disk.
 *
 * Everything here blocks on the disk, and knows nothing of the intake. */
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

/* Reads the start of the range into `chunk` and sets `len`, or skips a hole and sets it to 0. */
enum log_read log_file_read(int fd, struct log_range *range, struct chunk *chunk, size_t *len);
/* Moves the source offset to `offset`, which is not past the chunk that was just read at
 * `chunk_offset`. */
void log_file_advance_offset(int fd, const struct chunk *chunk, uint64_t chunk_offset,
			     struct tail_offset *resume_at, uint64_t offset);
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
