#include "lib/sourcemap/user_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

/* As in Linux. */
#define MAX_LINKS 40
#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static bool may_have_access_list(int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return getxattr(path, "system.posix_acl_access", NULL, 0) >= 0 ||
	       (errno != ENODATA && errno != ENOTSUP);
}

/* `bit` is S_IROTH or S_IXOTH. The sender's further groups are unknown, and it may be in one that
 * has fewer rights than others have. */
static bool allows(int fd, const struct stat *status, struct script_access access, mode_t bit)
{
	if (status->st_uid == access.user)
		return status->st_mode & bit << 6;
	return status->st_mode & bit << 3 &&
	       (status->st_gid == access.group || status->st_mode & bit) &&
	       !may_have_access_list(fd);
}

/* The path comes from a sender, so a device or a FIFO must not even be opened. */
static int open_regular(int dir, const char *name, int flags, const struct stat *seen)
{
	struct stat opened;

	if (!S_ISREG(seen->st_mode))
		return -EINVAL;
	if (seen->st_size > (off_t)USER_FILE_MAX_BYTES)
		return -EFBIG;

	int fd = openat(dir, name, READ_FLAGS | flags);

	if (fd < 0)
		return -errno;
	if (fstat(fd, &opened) == 0 && file_is_same(&opened, seen))
		return fd;
	close(fd);
	return -ESTALE;
}

/* A path is followed one name at a time, from descriptors, so that every directory on the way is
 * checked and none can be swapped for a link meanwhile. */
struct walk {
	struct script_access access;
	int dir;
	char *path, *rest;
	unsigned link_count;
};

static void enter(struct walk *walk, int dir)
{
	if (walk->dir >= 0)
		close(walk->dir);
	walk->dir = dir;
}

/* Takes `path`. */
static int start_at(struct walk *walk, char *path)
{
	free(walk->path);
	walk->path = walk->rest = path;
	if (*path == '/')
		enter(walk, open("/", O_PATH | O_CLOEXEC));
	return walk->dir < 0 ? -ENOENT : -EAGAIN;
}

static int follow_link(struct walk *walk, int link)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(link, "", target, sizeof(target));

	if (len <= 0 || ++walk->link_count > MAX_LINKS)
		return -ELOOP;
	return start_at(walk,
			must_format("%.*s/%s", (int)len, target, walk->rest ? walk->rest : ""));
}

/* Returns -EAGAIN until the file is reached. */
static int step(struct walk *walk, struct stat *status)
{
	if (fstat(walk->dir, status) < 0 || !allows(walk->dir, status, walk->access, S_IXOTH))
		return -EACCES;
	if (!walk->rest || !*(walk->rest += strspn(walk->rest, "/")))
		return -EINVAL;

	const char *name = strsep(&walk->rest, "/");
	int next = openat(walk->dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), result;

	if (next < 0)
		return -errno;
	if (fstat(next, status) < 0) {
		result = -EIO;
	} else if (S_ISDIR(status->st_mode)) {
		enter(walk, next);
		return -EAGAIN;
	} else if (S_ISLNK(status->st_mode)) {
		result = follow_link(walk, next);
	} else if (walk->rest && *walk->rest) {
		result = -ENOTDIR;
	} else {
		result = allows(next, status, walk->access, S_IROTH)
				 ? open_regular(walk->dir, name, O_NOFOLLOW, status)
				 : -EACCES;
		/* From a file that is leased. */
		result = result == -EAGAIN ? -EBUSY : result;
	}
	close(next);
	return result;
}

int user_file_open(const char *path, struct script_access access, struct stat *status)
{
	if (access.user == SCRIPT_ID_NONE)
		return -EACCES;
	if (!access.user || access.user == geteuid())
		return stat(path, status) < 0 ? -errno : open_regular(AT_FDCWD, path, 0, status);

	struct walk walk = { .access = access, .dir = -1 };
	int result = start_at(&walk, must_strdup(path));

	while (result == -EAGAIN)
		result = step(&walk, status);
	enter(&walk, -1);
	free(walk.path);
	return result;
}
