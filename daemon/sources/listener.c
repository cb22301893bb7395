#include "daemon/sources/listener.h"

#include <unistd.h>

#include "lib/base/alloc.h"

static void on_connection(uv_stream_t *stream, int status)
{
	struct listener *listener = CONTAINER_OF(stream, struct listener, uv.stream);

	if (status < 0)
		log_limited(&listener->connections->refusal_log, "cannot accept on %s: %s",
			    address_text(&listener->address).text, uv_strerror(status));
	else
		connections_accept(listener->connections, stream, listener->config);
}

struct listener *listener_new(uv_loop_t *loop, int fd, const struct address *address,
			      const struct listen_config *config, struct connections *connections)
{
	struct listener *listener = must_alloc(sizeof(*listener));

	listener->connections = connections;
	listener->config = config;
	listener->address = *address;
	if (address_is_unix(address)) {
		uv_pipe_init(loop, &listener->uv.pipe, 0);
		uv_pipe_open(&listener->uv.pipe, fd);
	} else {
		uv_tcp_init(loop, &listener->uv.tcp);
		uv_tcp_open(&listener->uv.tcp, fd);
	}
	uv_listen(&listener->uv.stream, SOMAXCONN, on_connection);
	return listener;
}

static void on_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct listener, uv.handle));
}

void listener_close(struct listener *listener)
{
	if (address_is_unix(&listener->address))
		unlink(listener->address.local.sun_path);
	uv_close(&listener->uv.handle, on_closed);
}
