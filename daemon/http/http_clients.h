/* daemon/http/http_clients.h: limits the connections of a libmicrohttpd server, so that idle ones
 * give way to a request. At its own limit the library leaves new ones waiting. */
#pragma once

#include <stddef.h>

#include "daemon/base/list.h"
#include "daemon/http/libmicrohttpd.h"

/* Past this, a new connection ends the one that has been idle longest. If all the others are being
 * answered, it ends the oldest of those. */
#define HTTP_MAX_CLIENTS 8u

struct http_clients {
	struct list idle, busy; /* each from the oldest */
	size_t count;
	/* Set when a connection has closed. The server may accept the next only in another run. */
	bool has_room_again;
};

/* Options for MHD_start_daemon(). */
#define HTTP_CLIENTS_OPTIONS(clients)                                                    \
	MHD_OPTION_CONNECTION_LIMIT, HTTP_MAX_CLIENTS + 1, MHD_OPTION_NOTIFY_CONNECTION, \
		http_clients_notify, (clients)

void http_clients_init(struct http_clients *clients);
void http_clients_notify(void *context, struct MHD_Connection *connection, void **socket_context,
			 enum MHD_ConnectionNotificationCode code);
/* Says that a connection is being answered, or is idle again. */
void http_clients_set_busy(struct http_clients *clients, struct MHD_Connection *connection,
			   bool is_busy);
