#include "daemon/base/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* The mode of an output's directory, since the parent usually is one. */
#define PARENT_MODE 0750

int state_dir_open(struct state_dir *dir, const char *path)
{
	*dir = (struct state_dir){ .path = must_strdup(path), .mutex = PTHREAD_MUTEX_INITIALIZER };

	int err = dir_lock_take(&dir->lock, path, STATE_DIR_MODE);

	return !err && access(path, W_OK) < 0 ? -errno : err;
}

static void move_back(void *context, const char *name)
{
	const int *from_to = context;

	/* A file that stays behind is handled as one that was deleted. */
	renameat(from_to[0], name, from_to[1], name);
}

static int make_again(struct state_dir *dir)
{
	char *parent = must_strdup(dir->path), old_path[32];
	struct dir_lock *lock = NULL;

	file_make_dirs(dirname(parent), PARENT_MODE);
	free(parent);

	int err = dir_lock_take(&lock, dir->path, STATE_DIR_MODE);

	if (err)
		return err;

	int from_to[] = { dir_lock_fd(dir->lock), dir_lock_fd(lock) };

	snprintf(old_path, sizeof(old_path), "/proc/self/fd/%d", from_to[0]);
	file_list(old_path, "[0-9]*[0-9].*", move_back, from_to);
	file_list(old_path, "*.code", move_back, from_to);
	file_list(old_path, "*.incidents", move_back, from_to);
	move_back(from_to, "cursors");
	move_back(from_to, "host");
	dir_lock_release(dir->lock);
	dir->lock = lock;
	return state_dir_sync(dir, true);
}

int state_dir_restore(struct state_dir *dir)
{
	pthread_mutex_lock(&dir->mutex);

	int err = dir_lock_is_at(dir->lock, dir->path) ? 0 : make_again(dir);

	pthread_mutex_unlock(&dir->mutex);
	return err;
}

int state_dir_sync(const struct state_dir *dir, bool with_own_name)
{
	char *path = must_strdup(dir->path);
	int err = file_sync_dir(path);

	/* We may have made the parent too. One that we cannot open was there before. */
	for (int level = 0; with_own_name && level < 2; level++) {
		char *parent = must_strdup(dirname(path));

		free(path);
		file_sync_dir(path = parent);
	}
	free(path);
	return err;
}

void state_dir_close(struct state_dir *dir)
{
	dir_lock_release(dir->lock);
	free(dir->path);
}
