#include "daemon/viewers/trace_server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/net/listening.h"
#include "daemon/viewers/peer_user.h"
#include "lib/base/alloc.h"

#define CLIENT_TIMEOUT_SECONDS 30u

int trace_server_listen(struct trace_server *trace_server, uint16_t port)
{
	struct address address = { .v4 = { .sin_family = AF_INET,
					   .sin_port = htons(port),
					   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) },
				   .len = sizeof(address.v4) };

	*trace_server = (struct trace_server){ .listener = listening_open(&address, 0) };
	trace_server->port = ntohs(address.v4.sin_port);
	return MIN(trace_server->listener, 0);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
	const char *value =
		libmicrohttpd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);

	return value ? value : "";
}

/* A page whose own name has been pointed at loopback still sends that name. */
static bool is_our_host(const struct trace_server *trace_server, const char *host)
{
	char ours[sizeof("127.0.0.1:65535")];

	snprintf(ours, sizeof(ours), "127.0.0.1:%u", trace_server->port);
	return !strcmp(host, ours) || (trace_server->port == 80 && !strcmp(host, "127.0.0.1"));
}

/* The time it takes does not tell how much of a guess was right. */
static bool is_our_path(const struct trace_server *trace_server, const char *path)
{
	size_t len = strlen(trace_server->path);
	int difference = 0;

	if (strlen(path) != len)
		return false;
	for (size_t i = 0; i < len; i++)
		difference |= path[i] ^ trace_server->path[i];
	return !difference;
}

/* Any local user can read the link from the browser's command line. */
static bool is_our_user(struct trace_server *trace_server, struct MHD_Connection *connection)
{
	int fd = libmicrohttpd
			 .MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			 ->connect_fd;
	uid_t user;

	if (!peer_user_find(fd, &user))
		log_limited(&trace_server->refusals,
			    "refused a request whose user cannot be found");
	else if (!peer_user_is_trusted(user))
		log_limited(
			&trace_server->refusals,
			"refused a request from another user (uid %u): only you may read the trace",
			user);
	else
		return true;
	return false;
}

static unsigned judge(struct trace_server *trace_server, struct MHD_Connection *connection,
		      const char *path, const char *method)
{
	const char *origin = header(connection, MHD_HTTP_HEADER_ORIGIN);

	if (!is_our_host(trace_server, header(connection, MHD_HTTP_HEADER_HOST)))
		return MHD_HTTP_FORBIDDEN;
	/* Perfetto asks its port for /status, and would take a 200 for a trace processor. */
	if (!is_our_path(trace_server, path))
		return MHD_HTTP_NOT_FOUND;
	if (!is_our_user(trace_server, connection))
		return MHD_HTTP_FORBIDDEN;
	if (strcmp(origin, trace_server->origin) != 0) {
		log_limited(&trace_server->refusals,
			    "refused a request from %s: only %s may read the trace",
			    *origin ? origin : "no origin", trace_server->origin);
		return MHD_HTTP_FORBIDDEN;
	}
	if (!strcmp(method, MHD_HTTP_METHOD_OPTIONS))
		return MHD_HTTP_NO_CONTENT;
	return strcmp(method, MHD_HTTP_METHOD_GET) ? MHD_HTTP_METHOD_NOT_ALLOWED : MHD_HTTP_OK;
}

/* The response closes its descriptor, and a failed transfer may be tried again. */
static struct MHD_Response *file_response(const struct trace_server *trace_server)
{
	int fd = fcntl(trace_server->file, F_DUPFD_CLOEXEC, 0);
	struct MHD_Response *response =
		fd < 0 ? NULL
		       : libmicrohttpd.MHD_create_response_from_fd64(trace_server->file_bytes, fd);

	if (response)
		libmicrohttpd.MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
						      "application/octet-stream");
	else if (fd >= 0)
		close(fd);
	return response;
}

static enum MHD_Result respond(void *context, struct MHD_Connection *connection, const char *path,
			       const char *method, const char *version, const char *upload,
			       size_t *upload_len, void **transfer)
{
	struct trace_server *trace_server = context;
	unsigned status = judge(trace_server, connection, path, method);
	struct MHD_Response *response = status == MHD_HTTP_OK
						? file_response(trace_server)
						: libmicrohttpd.MHD_create_response_from_buffer(
							  0, NULL, MHD_RESPMEM_PERSISTENT);

	(void)version, (void)upload, (void)upload_len;
	if (!response)
		return MHD_NO;
	libmicrohttpd.MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	if (status == MHD_HTTP_OK || status == MHD_HTTP_NO_CONTENT)
		libmicrohttpd.MHD_add_response_header(response, "Access-Control-Allow-Origin",
						      trace_server->origin);
	/* Some versions of Chromium ask this before a public page may reach loopback. */
	if (status == MHD_HTTP_NO_CONTENT)
		libmicrohttpd.MHD_add_response_header(
			response, "Access-Control-Allow-Private-Network", "true");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		libmicrohttpd.MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW,
						      "GET, OPTIONS");

	enum MHD_Result queued = libmicrohttpd.MHD_queue_response(connection, status, response);

	libmicrohttpd.MHD_destroy_response(response);
	if (queued == MHD_YES && status == MHD_HTTP_OK) {
		*transfer = trace_server;
		trace_server->transfers++;
		http_clients_set_busy(&trace_server->clients, connection, true);
	}
	return queued;
}

static void on_request_ended(void *context, struct MHD_Connection *connection, void **transfer,
			     enum MHD_RequestTerminationCode how)
{
	struct trace_server *trace_server = context;

	if (!*transfer)
		return;
	http_clients_set_busy(&trace_server->clients, connection, false);
	trace_server->transfers--;
	trace_server->delivered |= how == MHD_REQUEST_TERMINATED_COMPLETED_OK;
}

int trace_server_start(struct trace_server *trace_server, int file, const char *name,
		       const char *origin)
{
	uint64_t secret[2];
	struct stat status;
	struct error error;

	if (libmicrohttpd_load(&error) < 0) {
		log_error("%s", error.text);
		return -ELIBACC;
	}
	if (getentropy(secret, sizeof(secret)) < 0 || fstat(file, &status) < 0)
		return -errno;
	trace_server->path =
		must_format("/%016" PRIx64 "%016" PRIx64 "/%s", secret[0], secret[1], name);
	trace_server->file = file;
	trace_server->file_bytes = (uint64_t)status.st_size;
	trace_server->origin = origin;
	/* A tab may be closed in the middle of sendfile(). */
	signal(SIGPIPE, SIG_IGN);
	http_clients_init(&trace_server->clients);
	errno = 0;
	trace_server->server = libmicrohttpd.MHD_start_daemon(
		MHD_USE_EPOLL, 0, NULL, NULL, respond, trace_server, MHD_OPTION_LISTEN_SOCKET,
		trace_server->listener, MHD_OPTION_NOTIFY_COMPLETED, on_request_ended, trace_server,
		HTTP_CLIENTS_OPTIONS(&trace_server->clients), MHD_OPTION_CONNECTION_TIMEOUT,
		CLIENT_TIMEOUT_SECONDS, MHD_OPTION_END);
	if (!trace_server->server)
		return errno ? -errno : -EIO;
	return 0;
}

void trace_server_run(struct trace_server *trace_server, int wait_ms)
{
	libmicrohttpd.MHD_run_wait(trace_server->server, wait_ms);
}

void trace_server_close(struct trace_server *trace_server)
{
	if (trace_server->server)
		libmicrohttpd.MHD_stop_daemon(trace_server->server);
	else if (trace_server->listener >= 0)
		close(trace_server->listener);
	free(trace_server->path);
}
