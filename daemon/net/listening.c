#include "daemon/net/listening.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"

static int bind_and_listen(int fd, struct address *address)
{
	int on = 1;

	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (bind(fd, &address->any, address->len) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return address_is_unix(address) || getsockname(fd, &address->any, &address->len) == 0
		       ? 0
		       : -errno;
}

/* A datagram socket gets EPROTOTYPE from a live stream socket, whose owner sees no connection. */
bool listening_is_stale(const struct address *address)
{
	int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool stale = connect(probe, &address->any, address->len) < 0 && errno == ECONNREFUSED;

	close(probe);
	return stale;
}

static int remove_if_stale(const struct address *address)
{
	struct stat status;

	if (lstat(address->local.sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return -ENOTSOCK;
	if (!listening_is_stale(address))
		return -EADDRINUSE;
	return unlink(address->local.sun_path) < 0 ? -errno : 0;
}

/* The directory is locked, so that two daemons starting together do not remove each other's. */
static int listen_on_path(int fd, struct address *address)
{
	char *copy = must_strdup(address->local.sun_path);
	const char *dir = dirname(copy);
	int err = file_make_dirs(dir, 0755);
	int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* Anyone who can read the directory can hold the lock, so it is not waited for long. */
	for (int tries = 0; dir_fd >= 0 && tries < 50 && flock(dir_fd, LOCK_EX | LOCK_NB) < 0;
	     tries++)
		usleep(10000);
	if (!err)
		err = remove_if_stale(address);
	if (!err)
		err = bind_and_listen(fd, address);
	if (dir_fd >= 0)
		close(dir_fd);
	free(copy);
	return err;
}

int listening_open(struct address *address, mode_t mode)
{
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	/* The file takes its mode from the socket, less the umask, so it is never too open. */
	if (mode)
		fchmod(fd, mode);

	int err = address_is_unix(address) ? listen_on_path(fd, address)
					   : bind_and_listen(fd, address);

	if (err)
		close(fd);
	else if (mode)
		chmod(address->local.sun_path, mode);
	return err ? err : fd;
}

int listening_error(struct error *error, int err, const struct address *address)
{
	return error_set(error, err, "cannot listen on %s: %s", address_text(address).text,
			 err == -EADDRINUSE ? "it is already in use by another program"
			 : err == -ENOTSOCK ? "that path exists and is not a socket"
					    : strerror(-err));
}

int listening_default_address(const char *name, unsigned instance, struct address *address,
			      struct error *error)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	char *dir = runtime && *runtime == '/' ? must_format("%s/traced", runtime)
					       : must_format("/tmp/traced-%u", geteuid());
	char *text = instance > 1 ? must_format("unix:%s/%s-%u.sock", dir, name, instance)
				  : must_format("unix:%s/%s.sock", dir, name);
	struct stat status;
	int err;

	if ((mkdir(dir, 0700) < 0 && errno != EEXIST) || lstat(dir, &status) < 0)
		err = error_set(error, -errno, "cannot create %s: %s", dir, strerror(errno));
	else if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
		err = error_set(
			error, -EPERM,
			"%s is not a private directory of yours; remove it, or name a socket elsewhere",
			dir);
	else
		err = address_parse(text, address, error);
	free(text);
	free(dir);
	return err;
}

int listening_open_default(const char *name, struct address *address, struct error *error)
{
	int fd = -EADDRINUSE;

	for (unsigned instance = 1; fd == -EADDRINUSE && instance <= LISTENING_MAX_INSTANCES;
	     instance++) {
		int err = listening_default_address(name, instance, address, error);

		if (err)
			return err;
		fd = listening_open(address, 0600);
	}
	return fd < 0 ? listening_error(error, fd, address) : fd;
}
