#include "daemon/core/metrics.h"

#include <unistd.h>

#include "daemon/control/exposition.h"
#include "daemon/core/status.h"
#include "daemon/net/libmicrohttpd.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"

#define MAX_CLIENTS 4u
#define CLIENT_TIMEOUT_SECONDS 10u

struct metrics {
	const struct daemon *daemon;
	struct address asked, address;
	struct MHD_Daemon *server;
	uv_poll_t poll;
	uv_timer_t timer;
};

static enum MHD_Result is_allowed(void *context, const struct sockaddr *from, socklen_t len)
{
	const struct metrics *metrics = context;
	struct address peer = { .len = len };

	memcpy(&peer.local, from, MIN(len, sizeof(peer.local)));
	return allow_list_allows(&metrics->daemon->config->metrics.allow, &peer) ? MHD_YES : MHD_NO;
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *url,
			       const char *method, const char *version, const char *upload,
			       size_t *upload_len, void **request)
{
	const struct metrics *metrics = context;
	bool found =
		!strcmp(url, "/metrics") && (!strcmp(method, "GET") || !strcmp(method, "HEAD"));
	struct json_object *status = found ? status_of(metrics->daemon) : NULL;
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
	return queued;
}

static void on_timer(uv_timer_t *timer)
{
	struct metrics *metrics = CONTAINER_OF(timer, struct metrics, timer);
	MHD_UNSIGNED_LONG_LONG timeout_ms;

	MHD_run(metrics->server);
	if (MHD_get_timeout(metrics->server, &timeout_ms) == MHD_YES)
		uv_timer_start(timer, on_timer, MAX(timeout_ms, 1), 0);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	(void)status, (void)events;
	on_timer(&CONTAINER_OF(poll, struct metrics, poll)->timer);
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

	struct metrics *metrics = must_alloc(sizeof(*metrics));

	*metrics = (struct metrics){ .daemon = daemon,
				     .asked = config->metrics.address,
				     .address = address };
	metrics->server = MHD_start_daemon(
		MHD_USE_EPOLL, 0, is_allowed, metrics, respond, metrics, MHD_OPTION_LISTEN_SOCKET,
		fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CLIENTS, MHD_OPTION_CONNECTION_TIMEOUT,
		CLIENT_TIMEOUT_SECONDS, MHD_OPTION_END);
	if (!metrics->server) {
		close(fd);
		free(metrics);
		return must_format("cannot serve metrics on %s", address_text(&address).text);
	}
	uv_timer_init(&daemon->loop, &metrics->timer);
	uv_poll_init(&daemon->loop, &metrics->poll,
		     MHD_get_daemon_info(metrics->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
	uv_poll_start(&metrics->poll, UV_READABLE, on_ready);
	log_info("metrics on %s", address_text(&address).text);
	*result = metrics;
	return NULL;
}

static void on_timer_closed(uv_handle_t *handle)
{
	free(CONTAINER_OF(handle, struct metrics, timer));
}

static void on_poll_closed(uv_handle_t *handle)
{
	uv_close((uv_handle_t *)&CONTAINER_OF(handle, struct metrics, poll)->timer,
		 on_timer_closed);
}

void metrics_close(struct metrics *metrics)
{
	if (!metrics)
		return;
	uv_timer_stop(&metrics->timer);
	uv_close((uv_handle_t *)&metrics->poll, on_poll_closed);
	MHD_stop_daemon(metrics->server);
	if (address_is_unix(&metrics->address))
		unlink(metrics->address.local.sun_path);
}
