#include "daemon/sources/socket/listeners.h"

#include <stdlib.h>

#include "daemon/base/libsystemd.h"
#include "daemon/net/listening.h"
#include "daemon/net/socket_file.h"
#include "lib/base/alloc.h"

enum listener_kind {
	CONFIGURED,
	DEFAULT,
	INHERITED
};

struct listener {
	/* Either may be NULL. systemd's socket stays open beside one that replaces it, since its
	 * file may only be hidden from our mount namespace. */
	union socket_handle *inherited, *own;
	struct socket_file *file;
	struct list link;
	struct listeners *listeners;
	enum listener_kind kind;
	struct address asked, address; /* the second has the real port */
	/* NULL for one that is not, or no longer, configured. */
	const struct listen_config *config, *next_config;
	bool announced, is_new;
};

#define EACH_LISTENER(listener, listeners) \
	EACH_IN_LIST(listener, &(listeners)->all, struct listener, link)

static void on_connection(uv_stream_t *stream, int status)
{
	static const struct listen_config unconfigured;
	struct listener *listener = stream->data;
	struct connections *connections = listener->listeners->connections;

	if (status < 0)
		log_limited(&connections->refusal_log, "cannot accept on %s: %s",
			    address_text(&listener->address).text, uv_strerror(status));
	else
		connections_accept(connections, stream,
				   listener->config ? listener->config : &unconfigured);
}

static union socket_handle *open_handle(struct listener *listener, int fd)
{
	union socket_handle *uv = must_alloc(sizeof(*uv));

	if (address_is_unix(&listener->address)) {
		uv_pipe_init(listener->listeners->loop, &uv->pipe, 0);
		uv_pipe_open(&uv->pipe, fd);
	} else {
		uv_tcp_init(listener->listeners->loop, &uv->tcp);
		uv_tcp_open(&uv->tcp, fd);
	}
	uv->handle.data = listener;
	uv_listen(&uv->stream, SOMAXCONN, on_connection);
	return uv;
}

static void on_closed(uv_handle_t *handle)
{
	free(handle);
}

static void close_handle(union socket_handle *uv)
{
	if (uv)
		uv_close(&uv->handle, on_closed);
}

static void on_replaced(void *context, int fd)
{
	struct listener *listener = context;

	close_handle(listener->own);
	listener->own = open_handle(listener, fd);
}

static struct listener *add(struct listeners *listeners, int fd, const struct address *address,
			    enum listener_kind kind)
{
	struct listener *listener = must_alloc(sizeof(*listener));

	*listener = (struct listener){ .listeners = listeners,
				       .kind = kind,
				       .asked = *address,
				       .address = *address,
				       .is_new = kind != INHERITED };
	list_init(&listener->link);
	list_append(&listeners->all, &listener->link);
	if (kind == INHERITED)
		listener->inherited = open_handle(listener, fd);
	else
		listener->own = open_handle(listener, fd);
	listener->file = socket_file_watch(listeners->loop, address, kind == INHERITED, on_replaced,
					   listener);
	return listener;
}

static void close_listener(struct listener *listener)
{
	socket_file_close(listener->file);
	close_handle(listener->inherited);
	close_handle(listener->own);
	list_remove(&listener->link);
	free(listener);
}

void listeners_init(struct listeners *listeners, uv_loop_t *loop, struct connections *connections)
{
	int passed_count = getenv("LISTEN_FDS") ? sd_listen_fds(0) : 0;

	*listeners = (struct listeners){ .loop = loop, .connections = connections };
	list_init(&listeners->all);
	for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + passed_count; fd++) {
		struct address address = { .len = sizeof(address.local) };

		if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) > 0 &&
		    getsockname(fd, &address.any, &address.len) == 0)
			add(listeners, fd, &address, INHERITED);
	}
}

static char *want(struct listeners *listeners, const struct listen_config *config)
{
	struct address address = config->address;

	EACH_LISTENER(listener, listeners) {
		if (!listener->next_config && address_equal(&listener->asked, &address)) {
			listener->next_config = config;
			return NULL;
		}
	}

	int fd = listening_open(&address, 0);

	if (fd < 0)
		return listening_problem(&address, fd);

	struct listener *listener = add(listeners, fd, &address, CONFIGURED);

	listener->asked = config->address;
	listener->next_config = config;
	return NULL;
}

static char *want_default(struct listeners *listeners)
{
	struct address address;
	char *problem = NULL;

	EACH_LISTENER(listener, listeners)
		if (listener->kind != CONFIGURED)
			return NULL;

	int fd = listening_open_default("events", &address, &problem);

	if (!problem)
		add(listeners, fd, &address, DEFAULT);
	return problem;
}

static char *find_unguarded(struct listeners *listeners)
{
	EACH_LISTENER(listener, listeners)
		if (listener->kind == INHERITED && !listener->next_config &&
		    !address_is_local(&listener->address))
			return must_format(
				"other hosts can reach %s, which systemd passed; put it under \"listen\" with an \"allow\" list",
				address_text(&listener->address).text);
	return NULL;
}

char *listeners_configure(struct listeners *listeners, const struct config *config)
{
	bool wants_default = !config->listen_count && !config->listens_nowhere;
	char *problem = wants_default ? want_default(listeners) : NULL;

	for (size_t i = 0; i < config->listen_count && !problem; i++)
		problem = want(listeners, &config->listens[i]);
	if (!problem)
		problem = find_unguarded(listeners);
	EACH_LISTENER(listener, listeners) {
		bool unwanted =
			!listener->next_config && (listener->kind == CONFIGURED ||
						   (listener->kind == DEFAULT && !wants_default));

		if (problem ? listener->is_new : unwanted) {
			close_listener(listener);
			continue;
		}
		if (!problem)
			listener->config = listener->next_config;
		listener->next_config = NULL;
		listener->is_new = false;
	}
	return problem;
}

void listeners_restore(struct listeners *listeners)
{
	EACH_LISTENER(listener, listeners)
		socket_file_restore(listener->file);
}

void listeners_announce(const struct listeners *listeners)
{
	EACH_LISTENER(listener, listeners) {
		if (!listener->announced)
			log_info("listening on %s", address_text(&listener->address).text);
		listener->announced = true;
	}
}

const struct address *listeners_default_address(const struct listeners *listeners)
{
	EACH_LISTENER(listener, listeners)
		if (listener->kind == DEFAULT)
			return &listener->address;
	return NULL;
}

void listeners_close(struct listeners *listeners, bool only_inherited)
{
	EACH_LISTENER(listener, listeners)
		if (!only_inherited || listener->kind == INHERITED)
			close_listener(listener);
}
