#include "daemon/net/socket_file.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define CHECK_EVERY_MS 1000

/* A check works on a copy of this, so that it shares nothing with the loop. */
struct path_state {
	struct address address;
	struct stat socket, dir; /* when the socket was last seen; zero if never */
	int fd;                  /* a socket that the check made, or -1 */
	int error;
};

struct socket_file {
	struct path_state state, checked;
	bool is_inherited, is_ours;
	bool is_checking, is_check_outdated, is_closed;
	int logged_error;
	socket_file_callback *on_replaced;
	void *context;
	uv_timer_t timer;
	uv_work_t work;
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

/* The new file gets the mode and group of the old, which may have been set by hand. */
static void check(struct path_state *state)
{
	state->fd = -1;
	state->error = 0;
	if (!is_in_place(state)) {
		int fd = restore_dir(state);

		if (!fd)
			fd = listening_open(&state->address, state->socket.st_mode & 0777);
		if (fd < 0) {
			state->error = fd;
			return;
		}
		state->fd = fd;
		if (state->socket.st_mode &&
		    lchown(path_of(state), (uid_t)-1, state->socket.st_gid) < 0)
			chmod(path_of(state), state->socket.st_mode & 0707);
	}
	note_status(state);
}

static void log_failure(const struct socket_file *file, int error)
{
	char *problem = listening_problem(&file->state.address, error);

	log_error("a socket's file was deleted or replaced, and %s%s", problem,
		  file->is_inherited ? "; restart its socket unit" : "");
	free(problem);
}

static void adopt(struct socket_file *file, const struct path_state *state)
{
	if (state->error && state->error != file->logged_error)
		log_failure(file, state->error);
	file->logged_error = state->error;
	file->state = *state;
	if (state->fd < 0)
		return;
	log_warning("%s was deleted or replaced; it is made again",
		    address_text(&state->address).text);
	file->is_ours = true;
	file->on_replaced(file->context, state->fd);
}

static void remove_if_in_place(const struct path_state *state)
{
	if (is_in_place(state))
		unlink(path_of(state));
}

static void run_check(uv_work_t *work)
{
	check(&CONTAINER_OF(work, struct socket_file, work)->checked);
}

static void on_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct socket_file, timer));
}

static void on_checked(uv_work_t *work, int status)
{
	struct socket_file *file = CONTAINER_OF(work, struct socket_file, work);
	bool has_socket = !status && file->checked.fd >= 0;

	file->is_checking = false;
	if (file->is_closed) {
		if (has_socket) {
			remove_if_in_place(&file->checked);
			close(file->checked.fd);
		}
		uv_close((uv_handle_t *)&file->timer, on_closed);
	} else if (has_socket || !file->is_check_outdated) {
		adopt(file, &file->checked);
	}
}

static void on_timer(uv_timer_t *timer)
{
	struct socket_file *file = CONTAINER_OF(timer, struct socket_file, timer);

	if (file->is_checking)
		return;
	file->checked = file->state;
	file->is_checking = true;
	file->is_check_outdated = false;
	uv_queue_work(timer->loop, &file->work, run_check, on_checked);
}

struct socket_file *socket_file_watch(uv_loop_t *loop, const struct address *address,
				      bool is_inherited, socket_file_callback *on_replaced,
				      void *context)
{
	if (!address_is_unix(address) || !*address->local.sun_path)
		return NULL;

	struct socket_file *file = must_alloc(sizeof(*file));

	*file = (struct socket_file){ .state.address = *address,
				      .is_inherited = is_inherited,
				      .is_ours = !is_inherited,
				      .on_replaced = on_replaced,
				      .context = context };
	note_status(&file->state);
	/* An earlier daemon may have replaced systemd's file, and been killed. */
	if (is_inherited && listening_is_stale(address))
		file->state.socket.st_ino = 0;
	uv_timer_init(loop, &file->timer);
	uv_timer_start(&file->timer, on_timer, CHECK_EVERY_MS, CHECK_EVERY_MS);
	return file;
}

void socket_file_restore(struct socket_file *file)
{
	if (!file)
		return;

	struct path_state state = file->state;

	check(&state);
	/* The socket in the way may be that of the check that is running. */
	if (state.error && file->is_checking)
		return;
	file->is_check_outdated = true;
	adopt(file, &state);
}

void socket_file_close(struct socket_file *file)
{
	if (!file)
		return;
	if (file->is_ours)
		remove_if_in_place(&file->state);
	file->is_closed = true;
	uv_timer_stop(&file->timer);
	if (file->is_checking)
		uv_cancel((uv_req_t *)&file->work);
	else
		uv_close((uv_handle_t *)&file->timer, on_closed);
}
