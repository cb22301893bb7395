#include "daemon/core/metrics.h"

#include <unistd.h>

#include "daemon/control/exposition.h"
#include "daemon/core/status.h"
#include "daemon/net/http_clients.h"
#include "daemon/net/listening.h"
#include "daemon/net/socket_file.h"
#include "lib/base/alloc.h"

#define CLIENT_TIMEOUT_SECONDS 10u

/* Serves one listening socket. */
struct server {
	const struct daemon *daemon;
	struct MHD_Daemon *http;
	struct http_clients clients;
	uv_poll_t poll;
	uv_timer_t timer;
};

struct metrics {
	struct daemon *daemon;
	struct address asked;
	struct server *server;
	struct socket_file *file;
};

static enum MHD_Result is_allowed(void *context, const struct sockaddr *from, socklen_t len)
{
	const struct server *server = context;
	struct address peer = { .len = len };

	memcpy(&peer.local, from, MIN(len, sizeof(peer.local)));
	return allow_list_allows(&server->daemon->config->metrics.allow, &peer) ? MHD_YES : MHD_NO;
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *url,
			       const char *method, const char *version, const char *upload,
			       size_t *upload_len, void **request)
{
	struct server *server = context;
	bool found =
		!strcmp(url, "/metrics") && (!strcmp(method, "GET") || !strcmp(method, "HEAD"));
	struct json_object *status = found ? status_of(server->daemon) : NULL;
	struct buffer body = { 0 };

	(void)version, (void)upload, (void)upload_len, (void)request;
	if (found)
		exposition_append(&body, status);
	else
		buffer_format(&body, "There is only GET /metrics.\n");
	json_object_put(status);

	struct MHD_Response *response =
		MHD_create_response_from_buffer(body.len, body.data, MHD_RESPMEM_MUST_FREE);

	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");

	enum MHD_Result queued =
		MHD_queue_response(connection, found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);

	MHD_destroy_response(response);
	http_clients_set_busy(&server->clients, connection, true);
	return queued;
}

static void on_request_ended(void *context, struct MHD_Connection *connection, void **request,
			     enum MHD_RequestTerminationCode how)
{
	(void)request, (void)how;
	http_clients_set_busy(context, connection, false);
}

static void on_timer(uv_timer_t *timer)
{
	struct server *server = CONTAINER_OF(timer, struct server, timer);
	MHD_UNSIGNED_LONG_LONG timeout_ms = 0;

	server->clients.has_room_again = false;
	MHD_run(server->http);
	if (server->clients.has_room_again || MHD_get_timeout(server->http, &timeout_ms) == MHD_YES)
		uv_timer_start(timer, on_timer, MAX(timeout_ms, 1), 0);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	(void)status, (void)events;
	on_timer(&CONTAINER_OF(poll, struct server, poll)->timer);
}

/* Takes over `fd`. NULL on failure. */
static struct server *start_server(struct daemon *daemon, int fd)
{
	struct server *server = must_alloc(sizeof(*server));

	server->daemon = daemon;
	http_clients_init(&server->clients);
	server->http = MHD_start_daemon(
		MHD_USE_EPOLL, 0, is_allowed, server, respond, server, MHD_OPTION_LISTEN_SOCKET, fd,
		HTTP_CLIENTS_OPTIONS(&server->clients), MHD_OPTION_NOTIFY_COMPLETED,
		on_request_ended, &server->clients, MHD_OPTION_CONNECTION_TIMEOUT,
		CLIENT_TIMEOUT_SECONDS, MHD_OPTION_END);
	if (!server->http) {
		close(fd);
		free(server);
		return NULL;
	}
	uv_timer_init(&daemon->loop, &server->timer);
	uv_poll_init(&daemon->loop, &server->poll,
		     MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
	uv_poll_start(&server->poll, UV_READABLE, on_ready);
	return server;
}

static void on_timer_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct server, timer));
}

static void on_poll_closed(uv_handle_t *handle)
{
	uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct server, poll)->timer, on_timer_closed);
}

static void stop_server(struct server *server)
{
	uv_timer_stop(&server->timer);
	uv_close((uv_handle_t *)&server->poll, on_poll_closed);
	MHD_stop_daemon(server->http);
}

static void on_replaced(void *context, int fd)
{
	struct metrics *metrics = context;
	struct server *server = start_server(metrics->daemon, fd);

	/* Without its file, the next check tries again. */
	if (!server) {
		unlink(metrics->asked.local.sun_path);
		return;
	}
	stop_server(metrics->server);
	metrics->server = server;
}

char *metrics_open(struct daemon *daemon, const struct config *config, struct metrics **result)
{
	struct address address = config->metrics.address;

	if (!address.len)
		*result = NULL;
	if (!address.len || (*result && address_equal(&(*result)->asked, &address)))
		return NULL;

	int fd = listening_open(&address, 0);

	if (fd < 0)
		return listening_problem(&address, fd);

	struct server *server = start_server(daemon, fd);

	if (!server)
		return must_format("cannot serve metrics on %s", address_text(&address).text);

	struct metrics *metrics = must_alloc(sizeof(*metrics));

	*metrics = (struct metrics){
		.daemon = daemon,
		.asked = config->metrics.address,
		.server = server,
		.file = socket_file_watch(&daemon->loop, &address, false, on_replaced, metrics),
	};
	log_info("metrics on %s", address_text(&address).text);
	*result = metrics;
	return NULL;
}

void metrics_restore(struct metrics *metrics)
{
	if (metrics)
		socket_file_restore(metrics->file);
}

void metrics_close(struct metrics *metrics)
{
	if (!metrics)
		return;
	socket_file_close(metrics->file);
	stop_server(metrics->server);
	free(metrics);
}
