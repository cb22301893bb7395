/* daemon/sources/tail/idle_logs.h: how far logs were read that have left the file table to make
 * room. Each takes 32 bytes, and they are stored among the source offsets. */
#pragma once

#include <sys/stat.h>

#include "daemon/intake/source_offsets.h"

#define IDLE_LOGS_MAX (128 * 1024)

struct idle_log {
	uint64_t key;
	uint64_t offset, before_hash; /* as in its source offset */
	uint64_t change;              /* see idle_log_change() */
};

/* Of the file at `path`; 0 if there is none. It outlasts renames and mounts, and a later file with
 * the same inode has another. Blocks on the disk. */
uint64_t idle_log_key(const char *path);
/* Differs once the file has been written to. */
uint64_t idle_log_change(const struct stat *status);

/* Returns false if there is no room for it. */
bool idle_logs_add(struct source_offsets *source_offsets, const struct idle_log *log);
bool idle_logs_find(const struct source_offsets *source_offsets, uint64_t key,
		    struct idle_log *log);
void idle_logs_remove(struct source_offsets *source_offsets, uint64_t key);
/* Removes all but those whose keys are in `kept`. */
void idle_logs_prune(struct source_offsets *source_offsets, const struct map *kept);
