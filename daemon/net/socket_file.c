#include "daemon/net/socket_file.h"

#include <errno.h>
#include <libgen.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define CHECK_EVERY_MS 1000

/* How long a reload waits for a check that is already running, whose path may hang. */
#define RESTORE_WAIT_SECONDS 1

struct path_state {
	struct address address;
	struct stat socket, dir; /* when the socket was last seen; zero if never */
};

struct socket_file {
	/* The mutex is held during calls on the path, so the loop never takes it. */
	pthread_mutex_t mutex;
	struct path_state state;
	bool is_inherited, is_ours;
	int logged_error;

	_Atomic int new_fd; /* a socket that a check has made and the loop has not taken, or -1 */
	_Atomic bool is_closed, needs_socket;

	/* The loop's. */
	uv_loop_t *loop;
	unsigned references;
	socket_file_callback *on_replaced;
	void *context;
	struct worker *worker;
	uv_timer_t timer;
	struct task check, removal;
};

static const char *path_of(const struct path_state *state)
{
	return state->address.local.sun_path;
}

/* To be freed. */
static char *dir_of(const struct path_state *state)
{
	struct address copy = state->address;

	return must_strdup(dirname(copy.local.sun_path));
}

/* A bound socket pins its inode, so no other file can have that number. */
static bool is_in_place(const struct path_state *state)
{
	struct stat now;

	return lstat(path_of(state), &now) == 0 && now.st_dev == state->socket.st_dev &&
	       now.st_ino == state->socket.st_ino;
}

static void note_status(struct path_state *state)
{
	char *dir = dir_of(state);
	struct stat socket, parent;

	if (lstat(path_of(state), &socket) == 0 && lstat(dir, &parent) == 0) {
		state->socket = socket;
		state->dir = parent;
	}
	free(dir);
}

/* In /tmp, another user may have taken the name of a directory that was deleted. */
static int restore_dir(const struct path_state *state)
{
	char *dir = dir_of(state);
	int err =
		file_make_dirs(dir, S_ISDIR(state->dir.st_mode) ? state->dir.st_mode & 0777 : 0755);
	struct stat now;

	if (!err && lstat(dir, &now) < 0)
		err = -errno;
	else if (!err && now.st_uid != state->dir.st_uid && now.st_uid != geteuid())
		err = -EPERM;
	free(dir);
	return err;
}

/* Returns a socket or a negative errno. The new file gets the mode and group of the old, which may
 * have been set by hand. */
static int listen_again(struct path_state *state)
{
	int err = restore_dir(state);
	int fd = err ? err : listening_open(&state->address, state->socket.st_mode & 0777);

	if (fd >= 0 && state->socket.st_mode &&
	    lchown(path_of(state), (uid_t)-1, state->socket.st_gid) < 0)
		chmod(path_of(state), state->socket.st_mode & 0707);
	return fd;
}

static void log_failure(struct socket_file *file, int err)
{
	struct error error;

	if (err == file->logged_error)
		return;
	file->logged_error = listening_error(&error, err, &file->state.address);
	log_error("a socket's file was deleted or replaced, and %s%s", error.text,
		  file->is_inherited ? "; restart its socket unit" : "");
}

static void set_new_fd(struct socket_file *file, int fd)
{
	int untaken = atomic_exchange(&file->new_fd, fd);

	if (untaken >= 0)
		close(untaken);
}

/* Hold the mutex. */
static void check(struct socket_file *file)
{
	if (file->is_closed)
		return;
	if (atomic_exchange(&file->needs_socket, false))
		file->state.socket.st_ino = 0;
	if (!is_in_place(&file->state)) {
		int fd = listen_again(&file->state);

		if (fd < 0) {
			log_failure(file, fd);
			return;
		}
		log_warning("%s was deleted or replaced; it is made again",
			    address_text(&file->state.address).text);
		file->is_ours = true;
		set_new_fd(file, fd);
	}
	file->logged_error = 0;
	note_status(&file->state);
}

struct socket_file *socket_file_new(uv_loop_t *loop, const struct address *address,
				    bool is_inherited)
{
	if (!address_is_unix(address) || !*address->local.sun_path)
		return NULL;

	struct socket_file *file = must_alloc(sizeof(*file));

	*file = (struct socket_file){ .mutex = PTHREAD_MUTEX_INITIALIZER,
				      .state.address = *address,
				      .is_inherited = is_inherited,
				      .is_ours = !is_inherited,
				      .new_fd = -1,
				      .loop = loop,
				      .references = 1 };
	note_status(&file->state);
	/* An earlier daemon may have replaced systemd's file, and been killed. */
	if (is_inherited && listening_is_stale(address))
		file->state.socket.st_ino = 0;
	return file;
}

void socket_file_restore(struct socket_file *file)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += RESTORE_WAIT_SECONDS;
	if (!file || pthread_mutex_timedlock(&file->mutex, &deadline) != 0)
		return;
	check(file);
	pthread_mutex_unlock(&file->mutex);
}

void socket_file_retry(struct socket_file *file)
{
	if (file)
		file->needs_socket = true;
}

struct socket_file *socket_file_retain(struct socket_file *file)
{
	if (file)
		file->references++;
	return file;
}

static void take_new_socket(struct socket_file *file)
{
	int fd = file->is_closed ? -1 : atomic_exchange(&file->new_fd, -1);

	if (fd >= 0)
		file->on_replaced(file->context, fd);
}

static void on_timer_closed(uv_handle_t *handle)
{
	struct socket_file *file = CONTAINER_OF(handle, struct socket_file, timer);

	pthread_mutex_destroy(&file->mutex);
	free(file);
}

void socket_file_release(struct socket_file *file)
{
	if (!file)
		return;
	take_new_socket(file);
	if (!--file->references)
		uv_close((uv_handle_t *)&file->timer, on_timer_closed);
}

static void run_check(struct task *task)
{
	socket_file_restore(CONTAINER_OF(task, struct socket_file, check));
}

static void on_timer(uv_timer_t *timer);

static void on_checked(struct task *task)
{
	struct socket_file *file = CONTAINER_OF(task, struct socket_file, check);

	take_new_socket(file);
	if (!file->is_closed)
		uv_timer_start(&file->timer, on_timer, CHECK_EVERY_MS, 0);
}

static void on_timer(uv_timer_t *timer)
{
	struct socket_file *file = CONTAINER_OF(timer, struct socket_file, timer);

	worker_submit(file->worker, &file->check, run_check, on_checked);
}

void socket_file_watch(struct socket_file *file, socket_file_callback *on_replaced, void *context)
{
	if (!file)
		return;
	file->on_replaced = on_replaced;
	file->context = context;
	file->worker = worker_new(file->loop, "socket file");
	uv_timer_init(file->loop, &file->timer);
	uv_timer_start(&file->timer, on_timer, CHECK_EVERY_MS, 0);
}

/* Our socket is closed by now, so a newer file at the path may have the same inode number. That one
 * has a socket behind it. */
static void run_removal(struct task *task)
{
	struct socket_file *file = CONTAINER_OF(task, struct socket_file, removal);

	pthread_mutex_lock(&file->mutex);
	set_new_fd(file, -1);
	if (file->is_ours && is_in_place(&file->state) && listening_is_stale(&file->state.address))
		unlink(path_of(&file->state));
	pthread_mutex_unlock(&file->mutex);
}

static void on_removed(struct task *task)
{
	socket_file_release(CONTAINER_OF(task, struct socket_file, removal));
}

void socket_file_close(struct socket_file *file)
{
	if (!file)
		return;
	if (!file->worker)
		socket_file_watch(file, NULL, NULL);
	file->is_closed = true;
	uv_timer_stop(&file->timer);
	worker_submit(file->worker, &file->removal, run_removal, on_removed);
	worker_close(file->worker);
}
