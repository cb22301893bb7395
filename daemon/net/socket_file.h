/* daemon/net/socket_file.h: keeps a listening Unix socket at its path.
 *
 * A socket whose file is deleted, as by a cleaner of /tmp, can no longer be reached. The path is
 * checked every second, and a new socket is made there unless another process serves it. Each file
 * has its own worker, so a path that hangs delays no other.
 *
 * An address without a file gives a NULL socket_file, which all functions accept. */
#pragma once

#include <uv.h>

#include "daemon/net/address.h"

struct socket_file;

/* Takes over `fd`, a socket that listens at the path. */
typedef void socket_file_callback(void *context, int fd);

/* These two block on the disk. */

/* Records the file of a socket that has just been bound. `is_inherited` says that systemd made it.
 */
struct socket_file *socket_file_new(uv_loop_t *loop, const struct address *address,
				    bool is_inherited);
/* Checks the path now. The caller must have retained the file. */
void socket_file_restore(struct socket_file *file);

/* The rest are for the loop. */

/* Starts the checks. */
void socket_file_watch(struct socket_file *file, socket_file_callback *on_replaced, void *context);
/* Says that the socket given to `on_replaced` had to be closed. The next check makes another. */
void socket_file_retry(struct socket_file *file);
/* Keeps `file` valid until it is released, even if it is closed. Returns `file`. */
struct socket_file *socket_file_retain(struct socket_file *file);
/* First passes a socket that socket_file_restore() has made to `on_replaced`. */
void socket_file_release(struct socket_file *file);
/* Has the worker remove the file, if this process made it. Close the socket first. */
void socket_file_close(struct socket_file *file);
