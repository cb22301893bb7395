/* daemon/base/dir_lock.h: keeps other daemons out of a directory.
 *
 * A process may lock one directory several times, by any of its names. Any thread may call these,
 * and they block on the disk. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "lib/base/error.h"

struct dir_lock;

/* Makes the directory if it is missing, locks it, and replaces `*lock`, which may be NULL. Returns
 * 0, -EWOULDBLOCK if another process has it, or another negative errno. */
int dir_lock_take(struct dir_lock **lock, const char *path, mode_t mode);
/* Fills in the start-up message for a failure of dir_lock_take(). Returns `err`. */
int dir_lock_explain(struct error *error, int err, const char *path);
/* False once the directory has been removed or renamed. */
bool dir_lock_is_at(const struct dir_lock *lock, const char *path);
/* Borrowed; it follows the directory if that is renamed. */
int dir_lock_fd(const struct dir_lock *lock);
/* `lock` may be NULL. */
void dir_lock_release(struct dir_lock *lock);
