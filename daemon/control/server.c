#include "daemon/control/server.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/net/listening.h"
#include "lib/base/alloc.h"

#define MAX_CLIENTS 16

struct control_client {
	uv_pipe_t pipe;
	uv_write_t write;
	struct control_server *server;
	struct list link;
	bool has_asked;
	char *reply;
	size_t len;
	char request[4 * KiB];
};

static void on_closed(uv_handle_t *handle)
{
	struct control_client *client = CONTAINER_OF(handle, struct control_client, pipe);

	free(client->reply);
	free(client);
}

static void close_client(struct control_client *client)
{
	if (uv_is_closing((uv_handle_t *)&client->pipe))
		return;
	client->server->client_count--;
	list_remove(&client->link);
	uv_close((uv_handle_t *)&client->pipe, on_closed);
}

static void on_written(uv_write_t *write, int status)
{
	(void)status;
	close_client(CONTAINER_OF(write, struct control_client, write));
}

void control_reply(struct control_client *client, struct json_object *reply)
{
	client->reply =
		must_format("%s\n", json_object_to_json_string_ext(reply, JSON_C_TO_STRING_PLAIN));
	json_object_put(reply);
	if (uv_write(&client->write, (uv_stream_t *)&client->pipe,
		     &(uv_buf_t){ client->reply, strlen(client->reply) }, 1, on_written) < 0)
		close_client(client);
}

void control_reply_error(struct control_client *client, const char *text)
{
	struct json_object *reply = json_object_new_object();

	json_object_object_add(reply, "error", json_object_new_string(text));
	control_reply(client, reply);
}

struct passed_file {
	struct task task;
	int fd;
};

static void close_passed_file(struct task *task)
{
	struct passed_file *file = CONTAINER_OF(task, struct passed_file, task);

	close(file->fd);
	free(file);
}

/* Closing a file can wait for the disk, as when it has been deleted meanwhile. */
static void close_on_worker(struct control_server *server, int fd)
{
	struct passed_file *file = must_alloc(sizeof(*file));

	if (!server->closer)
		server->closer = worker_new(server->loop, "control");
	file->fd = fd;
	worker_submit(server->closer, &file->task, close_passed_file, NULL);
}

void control_reply_file(struct control_client *client, int fd)
{
	union control_rights rights = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
						    .cmsg_level = SOL_SOCKET,
						    .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ &fd, sizeof(fd) }, .msg_iovlen = 1 };
	int socket_fd;

	if (fd >= 0) {
		memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
		message.msg_control = &rights;
		message.msg_controllen = sizeof(rights);
	}
	/* It is all that is ever written, so the socket has room. */
	if (uv_fileno((uv_handle_t *)&client->pipe, &socket_fd) == 0)
		sendmsg(socket_fd, &message, MSG_NOSIGNAL);
	if (fd >= 0)
		close_on_worker(client->server, fd);
	close_client(client);
}

static void lend_room(uv_handle_t *handle, size_t suggested_bytes, uv_buf_t *buffer)
{
	struct control_client *client = CONTAINER_OF(handle, struct control_client, pipe);

	(void)suggested_bytes;
	*buffer = (uv_buf_t){ client->request + client->len,
			      sizeof(client->request) - 1 - client->len };
}

static void on_read(uv_stream_t *stream, ssize_t len, const uv_buf_t *buffer)
{
	struct control_client *client = CONTAINER_OF(stream, struct control_client, pipe);

	if (len < 0) {
		close_client(client);
		return;
	}
	client->len += (size_t)len;
	if (!memchr(buffer->base, '\n', (size_t)len))
		return;

	struct json_object *request = json_tokener_parse(client->request);

	uv_read_stop(stream);
	client->has_asked = true;
	client->server->handle(client->server, client, request);
	json_object_put(request);
}

/* A client that sends nothing, or does not read its reply, must not lock the others out. */
static void make_room(struct control_server *server, struct control_client *newest)
{
	EACH_IN_LIST(client, &server->clients, struct control_client, link)
		if (server->client_count > MAX_CLIENTS &&
		    (!client->has_asked || client->reply || client == newest))
			close_client(client);
}

static void on_connection(uv_stream_t *listener, int status)
{
	struct control_server *server = listener->data;

	if (status < 0)
		return;

	struct control_client *client = must_alloc(sizeof(*client));

	client->server = server;
	list_init(&client->link);
	list_append(&server->clients, &client->link);
	server->client_count++;
	uv_pipe_init(listener->loop, &client->pipe, 0);
	if (uv_accept(listener, (uv_stream_t *)&client->pipe) < 0 ||
	    uv_read_start((uv_stream_t *)&client->pipe, lend_room, on_read) < 0)
		close_client(client);
	make_room(server, client);
}

void control_server_init(struct control_server *server, uv_loop_t *loop, control_handler *handle)
{
	*server = (struct control_server){ .loop = loop, .handle = handle };
	list_init(&server->clients);
}

static void free_handle(uv_handle_t *handle)
{
	free(handle);
}

static void close_pipe(struct control_server *server)
{
	if (server->pipe)
		uv_close((uv_handle_t *)server->pipe, free_handle);
	server->pipe = NULL;
}

static void listen_on(void *context, int fd)
{
	struct control_server *server = context;

	close_pipe(server);
	server->pipe = must_alloc(sizeof(*server->pipe));
	server->pipe->data = server;
	uv_pipe_init(server->loop, server->pipe, 0);
	uv_pipe_open(server->pipe, fd);
	uv_listen((uv_stream_t *)server->pipe, MAX_CLIENTS, on_connection);
}

static int open_configured(const struct config *config, struct address *address,
			   struct error *error)
{
	int err = address_of_path(config->control_path, address, error);

	if (err)
		return err;

	int fd = listening_open(address, config->control_mode);

	return fd < 0 ? listening_error(error, fd, address) : fd;
}

int control_server_listen(struct control_server *server, const struct config *config,
			  struct error *error)
{
	struct address address;
	int fd = config->control_path ? open_configured(config, &address, error)
				      : listening_open_default("control", &address, error);

	/* Nobody asked for the default one, so the daemon can do without it. */
	if (fd < 0 && !config->control_path) {
		log_warning("no control socket: %s", error->text);
		return 0;
	}
	if (fd < 0)
		return fd;
	listen_on(server, fd);
	server->file = socket_file_new(server->loop, &address, false);
	socket_file_watch(server->file, listen_on, server);
	return 0;
}

void control_server_close(struct control_server *server)
{
	close_pipe(server);
	socket_file_close(server->file);
	if (server->closer)
		worker_close(server->closer);
	EACH_IN_LIST(client, &server->clients, struct control_client, link)
		close_client(client);
}
