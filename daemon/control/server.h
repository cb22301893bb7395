/* daemon/control/server.h: the control socket. A client sends a line of JSON and gets one back.
 *
 * The protocol is between two parts of one program, and changes with it. */
#pragma once

#include <json-c/json.h>
#include <uv.h>

#include "daemon/base/list.h"
#include "daemon/config/config.h"
#include "daemon/net/socket_file.h"
#include "lib/base/error.h"

struct control_client;
struct control_server;

/* It must reply exactly once, now or later. `request` lasts only for the call. */
typedef void control_handler(struct control_server *server, struct control_client *client,
			     struct json_object *request);

struct control_server {
	uv_loop_t *loop;
	uv_pipe_t *pipe; /* NULL unless it listens */
	struct socket_file *file;
	control_handler *handle;
	struct list clients;
	size_t client_count;
	struct worker *closer; /* closes the files that were passed; NULL until there is one */
};

void control_server_init(struct control_server *server, uv_loop_t *loop, control_handler *handle);
/* For the start of the daemon: it blocks on the disk. */
int control_server_listen(struct control_server *server, const struct config *config,
			  struct error *error);
/* Every request must have had its reply. */
void control_server_close(struct control_server *server);

/* Both close the connection afterwards. control_reply() takes over `reply`. */
void control_reply(struct control_client *client, struct json_object *reply);
void control_reply_error(struct control_client *client, const char *text);
/* Replies with an int in place of JSON: a negative errno, or a descriptor, which is passed along
 * and closed. */
void control_reply_file(struct control_client *client, int fd);

union control_rights {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};
