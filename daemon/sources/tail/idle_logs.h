/* daemon/sources/tail/idle_logs.h: the offsets of idle logs that were evicted from the file table.
 * Each takes 32 bytes, and they are stored among the source offsets.
 *
 * All functions but the last are for a worker. */
#pragma once

#include <sys/stat.h>

#include "daemon/sources/tail/registry.h"

#define IDLE_LOGS_MAX (128 * 1024)

struct idle_log {
	uint64_t key;
	uint64_t offset, before_hash; /* as in its source offset */
	uint64_t change;              /* see idle_log_change() */
};

/* The key of the file at `path`, or 0 if there is none. It stays the same across renames and
 * mounts, and differs for a later file with the same inode. Blocks on the disk. */
uint64_t idle_log_key(const char *path);
/* Differs once the file has been written to. */
uint64_t idle_log_change(const struct stat *status);

/* Returns 0, or -ENOSPC if there is no room for it. */
int idle_logs_add(struct registry *registry, const struct idle_log *log);
bool idle_logs_find(struct registry *registry, uint64_t key, struct idle_log *log);
void idle_logs_remove(struct registry *registry, uint64_t key);

/* A search may look for thousands, so it takes a copy instead of asking the loop for each. */
void idle_logs_copy(struct registry *registry, struct source_offsets *copy);
bool idle_logs_find_in(const struct source_offsets *copy, uint64_t key, struct idle_log *log);

/* While the registry is pruning, each worker tells the keys of those that it has seen. */
void idle_logs_keep(struct registry *registry, const struct map *seen);
/* For the loop: removes all that were neither kept nor added since pruning began. */
void idle_logs_end_pruning(struct registry *registry);
