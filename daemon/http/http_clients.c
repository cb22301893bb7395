#include "daemon/http/http_clients.h"

#include "lib/base/alloc.h"

struct http_client {
	struct list link; /* in no list once it is ended */
	int fd;
};

void http_clients_init(struct http_clients *clients)
{
	*clients = (struct http_clients){ 0 };
	list_init(&clients->idle);
	list_init(&clients->busy);
}

/* The library finds the socket ended, and closes it. */
static void end_oldest(struct http_clients *clients)
{
	struct list *oldest =
		(list_is_empty(&clients->idle) ? &clients->busy : &clients->idle)->next;

	shutdown(CONTAINER_OF(oldest, struct http_client, link)->fd, SHUT_RDWR);
	list_remove(oldest);
	clients->count--;
}

void http_clients_notify(void *context, struct MHD_Connection *connection, void **socket_context,
			 enum MHD_ConnectionNotificationCode code)
{
	struct http_clients *clients = context;
	struct http_client *client = *socket_context;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		clients->count -= !list_is_empty(&client->link);
		clients->has_room_again = true;
		list_remove(&client->link);
		free(client);
		return;
	}
	if (clients->count == HTTP_MAX_CLIENTS)
		end_oldest(clients);
	*socket_context = client = must_alloc(sizeof(*client));
	client->fd = libmicrohttpd
			     .MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			     ->connect_fd;
	list_init(&client->link);
	list_append(&clients->idle, &client->link);
	clients->count++;
}

void http_clients_set_busy(struct http_clients *clients, struct MHD_Connection *connection,
			   bool is_busy)
{
	struct http_client *client =
		libmicrohttpd
			.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	if (client && !list_is_empty(&client->link))
		list_append(is_busy ? &clients->busy : &clients->idle, &client->link);
}
