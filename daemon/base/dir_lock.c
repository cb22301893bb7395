#include "daemon/base/dir_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/list.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

struct dir_lock {
	struct list link;
	unsigned references;
	int fd;
	struct stat status;
};

/* flock() would refuse a second descriptor of our own, so a directory has one, which is shared. */
static struct list locks = { &locks, &locks };
static pthread_mutex_t locks_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Returns the existing lock on that directory, or else a new one that holds `fd`. */
static struct dir_lock *share(int fd, const struct stat *status)
{
	struct dir_lock *found = NULL;

	pthread_mutex_lock(&locks_mutex);
	EACH_IN_LIST(lock, &locks, struct dir_lock, link)
		if (file_is_same(&lock->status, status))
			found = lock;
	if (!found) {
		found = must_alloc(sizeof(*found));
		*found = (struct dir_lock){ .fd = fd, .status = *status };
		list_init(&found->link);
		list_append(&locks, &found->link);
	}
	found->references++;
	pthread_mutex_unlock(&locks_mutex);
	return found;
}

int dir_lock_take(struct dir_lock **lock, const char *path, mode_t mode)
{
	if (dir_lock_is_at(*lock, path))
		return 0;

	int err = file_make_dirs(path, mode);
	int fd = err ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0) {
		err = err ? err : -errno;
		if (fd >= 0)
			close(fd);
		return err;
	}

	struct dir_lock *taken = share(fd, &status);

	if (taken->fd != fd)
		close(fd);
	/* Any other failure means that the file system has no locks. */
	if (flock(taken->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		dir_lock_release(taken);
		return -EWOULDBLOCK;
	}
	dir_lock_release(*lock);
	*lock = taken;
	return 0;
}

int dir_lock_explain(struct error *error, int err, const char *path)
{
	if (err == -EWOULDBLOCK)
		return error_set(error, err,
				 "another traced is using %s; give this one a different --out",
				 path);
	return error_set(error, err, "cannot %s the directory %s: %s",
			 access(path, F_OK) == 0 && err != -ENOTDIR ? "use" : "create", path,
			 strerror(-err));
}

bool dir_lock_is_at(const struct dir_lock *lock, const char *path)
{
	struct stat status;

	return lock && stat(path, &status) == 0 && file_is_same(&lock->status, &status);
}

int dir_lock_fd(const struct dir_lock *lock)
{
	return lock->fd;
}

void dir_lock_release(struct dir_lock *lock)
{
	if (!lock)
		return;
	pthread_mutex_lock(&locks_mutex);

	bool is_last = !--lock->references;

	/* Unlock under the mutex, or another thread could find the directory still locked and blame
	 * another process. */
	if (is_last) {
		flock(lock->fd, LOCK_UN);
		list_remove(&lock->link);
	}
	pthread_mutex_unlock(&locks_mutex);
	if (is_last) {
		close(lock->fd);
		free(lock);
	}
}
