/* daemon/sources/tail/tail_offset.h: how far a tailed file has been read. It is stored in the same
 * block as the events. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/sources/tail/writer_search.h"
#include "lib/base/buffer.h"

/* A pattern can match a pipe, or a link that someone has put there. */
#define TAIL_OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC)
/* A new file can have an old one's inode, and a rerun keeps it, so content tells them apart. */
#define TAIL_HEAD_BYTES (4 * KiB)
#define TAIL_BEFORE_BYTES 256
/* The loop stores this if it does not have the bytes to hash, and the worker fills the hash in
 * later. It matches any content. */
#define TAIL_HASH_UNKNOWN 0

enum tail_flag {
	TAIL_HAS_CLOCK = 1 << 0, /* `shift_ns` is decided */
	TAIL_REFUSED = 1 << 1,   /* it is no trace */
	TAIL_HAS_EVENTS = 1 << 2,
	TAIL_OF_ONE_PROCESS = 1 << 3, /* a v8.log: nobody else will write to it */
	TAIL_IS_COPY = 1 << 4,        /* what is before `offset` was read from another file */
	TAIL_HAS_OTHER_ROOT = 1 << 5, /* its writer was seen to be in a container */
};

/* Stored as it is, and followed by the path. A change here changes SPOOL_VERSION. */
struct tail_offset {
	uint64_t device, inode;
	uint64_t offset;       /* all before it is read */
	uint64_t head_hash;    /* of the file's first bytes */
	uint64_t before_hash;  /* of those just before `offset` */
	uint64_t resting_line; /* the line number, if a new reader can start at `offset`; else 0 */
	int64_t shift_ns, pid;
	struct log_writer writer;
	uint64_t flags;
	char worker[24];
	char sender[64];
};

uint64_t tail_offset_key(uint64_t device, uint64_t inode);
void tail_offset_encode(const struct tail_offset *resume_at, const char *path, struct buffer *out);
/* False if `value` is no such source offset. */
bool tail_offset_decode(struct str value, struct tail_offset *resume_at, struct str *path);

/* Whether the file still has the bytes that the source offset was made from. */
bool tail_offset_matches(const struct tail_offset *resume_at, int fd);
bool tail_offset_matches_path(const struct tail_offset *resume_at, const char *path);
/* Replaces unknown hashes. Returns whether there were any. */
bool tail_offset_fill_hashes(struct tail_offset *resume_at, int fd);
/* Hashes the file's first bytes again. */
void tail_offset_hash_head(struct tail_offset *resume_at, int fd);
/* Of the first bytes, but none from `offset` on. */
uint64_t tail_hash_head(int fd, uint64_t offset);
uint64_t tail_hash_before(int fd, uint64_t offset);
