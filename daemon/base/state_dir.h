/* daemon/base/state_dir.h: holds the state directory, and makes it again if someone removes it.
 *
 * It lies in an output by default, and people clear out old traces with `rm -rf` or `mv`. Any
 * thread may call these. They block on the disk, and return 0 or a negative errno. */
#pragma once

#include <pthread.h>

#include "daemon/base/dir_lock.h"

#define STATE_DIR_MODE 0700

struct state_dir {
	char *path;
	struct dir_lock *lock;
	pthread_mutex_t mutex;
};

/* -EWOULDBLOCK if another daemon uses it. Close it whatever the result. */
int state_dir_open(struct state_dir *dir, const char *path);
/* Makes the directory again if it is gone. One that was renamed has its files moved back. */
int state_dir_restore(struct state_dir *dir);
/* Makes the names in it, and its own, survive a power cut. */
int state_dir_sync(const struct state_dir *dir, bool with_own_name);
void state_dir_close(struct state_dir *dir);
