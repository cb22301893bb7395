/* daemon/net/socket_file.h: keeps a listening Unix socket at its path.
 *
 * A socket whose file is deleted, as by a cleaner of /tmp, can no longer be reached. The path is
 * checked every second on the thread pool, and a new socket is made there unless another process
 * serves it. */
#pragma once

#include <uv.h>

#include "daemon/net/address.h"

struct socket_file;

/* Takes over `fd`, a socket that listens at the path. */
typedef void socket_file_callback(void *context, int fd);

/* Returns NULL for an address that has no file; the other calls accept that. `is_inherited` says
 * that systemd made the socket. */
struct socket_file *socket_file_watch(uv_loop_t *loop, const struct address *address,
				      bool is_inherited, socket_file_callback *on_replaced,
				      void *context);
/* Checks the path now, on this thread. */
void socket_file_restore(struct socket_file *file);
/* Removes the file if this process made it. Call it before closing the socket. */
void socket_file_close(struct socket_file *file);
