/* daemon/sources/listener.h: one listening socket for events. */
#pragma once

#include "daemon/sources/connection.h"

struct listener {
	union {
		uv_handle_t handle;
		uv_stream_t stream;
		uv_pipe_t pipe;
		uv_tcp_t tcp;
	} uv;
	struct connections *connections;
	const struct listen_config *config;
	struct address address; /* with the real port */
};

/* Takes over `fd`, which listens on `address`. */
struct listener *listener_new(uv_loop_t *loop, int fd, const struct address *address,
			      const struct listen_config *config, struct connections *connections);
/* Frees it later, and removes its socket file. */
void listener_close(struct listener *listener);
