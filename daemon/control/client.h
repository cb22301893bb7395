/* daemon/control/client.h: finds a running daemon and talks to it. */
#pragma once

#include <json-c/json.h>

#include "daemon/net/address.h"
#include "lib/base/error.h"

#define SYSTEM_EVENTS_SOCKET "/run/traced/events.sock"
#define SYSTEM_CONTROL_SOCKET "/run/traced-control/control.sock"

/* Connects to `given`, or else to the socket of that name of the user's own daemon, or else to
 * `system_path`. Returns the socket, or a negative errno. */
int client_connect(const struct address *given, const char *name, const char *system_path,
		   struct error *error);
struct json_object *client_request(const char *command);
/* Sends `request`, which it takes over, to the control socket at `path`, which may be NULL. It
 * fails with -EREMOTEIO if the daemon answers with an error, and otherwise with no reply. The
 * caller frees `reply` either way. */
int client_ask(const char *path, struct json_object *request, struct json_object **reply,
	       struct error *error);
/* Asks for a file of the spool. Returns a descriptor, or a negative errno. */
int client_ask_for_file(const char *path, struct json_object *request);
