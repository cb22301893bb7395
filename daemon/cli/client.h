/* daemon/cli/client.h: finds a running daemon and talks to it. Failures are logged, with what
 * to do. */
#pragma once

#include <json-c/json.h>

#include "daemon/cli/command.h"
#include "daemon/net/address.h"

#define SYSTEM_EVENTS_SOCKET "/run/traced/events.sock"
#define SYSTEM_CONTROL_SOCKET "/run/traced-control/control.sock"

#define CONTROL_OPTION                                                                    \
	{                                                                                 \
		0, "control", "PATH",                                                     \
			"the daemon's control socket (default: yours, else the system's)" \
	}

/* Connects to `given`, or else to the user's own daemon's socket of that name, or else to
 * `system_path`. Returns the socket, or -1. */
int client_connect(const struct address *given, const char *name, const char *system_path);
/* Sends `request`, which it takes over, to the control socket at `path`, which may be NULL.
 * Returns the reply, which may hold an "error", or NULL. */
struct json_object *client_ask(const char *path, struct json_object *request);
/* The same for a file of the spool. Returns a descriptor, or a negative errno. */
int client_ask_for_file(const char *path, struct json_object *request);
struct json_object *client_request(const char *command);
/* Logs the reply's error, if any, and frees it. */
enum exit_status client_conclude(struct json_object *reply);
