#include "lib/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

#define CURRENT_OFFSET UINT64_MAX

/* Whether to repeat a call that has just failed. Some file systems accept O_DIRECT and then refuse
 * the I/O, and after a short write the rest is not aligned. Both work once O_DIRECT is turned
 * off. */
static bool may_retry(int fd)
{
	int cause = errno, flags = cause == EINVAL ? fcntl(fd, F_GETFL) : 0;
	bool retries = cause == EINTR || (flags > 0 && flags & O_DIRECT &&
					  fcntl(fd, F_SETFL, flags & ~O_DIRECT) == 0);

	errno = cause;
	return retries;
}

int file_write_at(int fd, const void *data, size_t len, uint64_t offset)
{
	for (size_t done = 0; done < len;) {
		const char *rest = (const char *)data + done;
		ssize_t written = offset == CURRENT_OFFSET
					  ? write(fd, rest, len - done)
					  : pwrite(fd, rest, len - done, (off_t)(offset + done));

		if (written >= 0)
			done += (size_t)written;
		else if (!may_retry(fd))
			return -errno;
	}
	return 0;
}

int file_write(int fd, const void *data, size_t len)
{
	return file_write_at(fd, data, len, CURRENT_OFFSET);
}

ssize_t file_read_at(int fd, void *data, size_t len, uint64_t offset)
{
	size_t done = 0;

	while (done < len) {
		ssize_t got = pread(fd, (char *)data + done, len - done, (off_t)(offset + done));

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (!may_retry(fd))
			return -errno;
	}
	return (ssize_t)done;
}

int file_open_scratch(const char *dir)
{
	char *path = must_format("%s/.traced-scratch-XXXXXX", dir);
	int fd = mkostemp(path, O_CLOEXEC);

	if (fd < 0)
		fd = -errno;
	else
		unlink(path);
	free(path);
	return fd;
}

int64_t file_birth_ns(int fd)
{
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 ||
	    !(status.stx_mask & STATX_BTIME))
		return 0;
	return status.stx_btime.tv_sec * NS_PER_SECOND + status.stx_btime.tv_nsec;
}

int file_make_dirs(const char *path, mode_t mode)
{
	char *parent = must_strdup(path);
	struct stat status;

	for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(parent, 0777); /* on failure, the last mkdir() fails too */
		*slash = '/';
	}
	free(parent);
	if ((mkdir(path, mode) < 0 && errno != EEXIST) || stat(path, &status) < 0)
		return -errno;
	return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

int file_sync_dir(const char *dir)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* EINVAL: the file system has no way to sync a directory. */
	int err = fd < 0 || (fsync(fd) < 0 && errno != EINVAL) ? -errno : 0;

	if (fd >= 0)
		close(fd);
	return err;
}

int file_sync_name(const char *path)
{
	char *copy = must_strdup(path);
	int err = file_sync_dir(dirname(copy));

	free(copy);
	return err;
}

bool file_is_at(int fd, const char *path)
{
	struct stat held, named;

	return fstat(fd, &held) == 0 && stat(path, &named) == 0 && file_is_same(&held, &named);
}

int file_list(const char *dir, const char *pattern, void (*visit)(void *context, const char *name),
	      void *context)
{
	DIR *listing = opendir(dir);

	if (!listing)
		return -errno;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (!fnmatch(pattern, entry->d_name, FNM_PERIOD))
			visit(context, entry->d_name);
	closedir(listing);
	return 0;
}

int file_load(const char *path, size_t max_bytes, struct buffer *content)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = 0;

	if (fd < 0)
		return -errno;
	while (content->len <= max_bytes &&
	       (got = read(fd, buffer_room(content, 4 * KiB), 4 * KiB)) > 0)
		content->len += (size_t)got;

	int err = got < 0 ? -errno : got ? -EFBIG : 0;

	*buffer_room(content, 1) = '\0';
	close(fd);
	return err;
}
