/* daemon/viewers/trace_server.h: serves one file on loopback, at a secret path, to one web origin
 * and one local user. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/log.h"
#include "daemon/http/http_clients.h"

struct trace_server {
	uint16_t port;
	char *path;         /* not escaped */
	unsigned transfers; /* under way */
	bool delivered;

	int listener, file;
	uint64_t file_bytes;
	const char *origin;
	struct MHD_Daemon *server;
	struct http_clients clients;
	struct log_limit refusals;
};

/* Takes the port, or any free one for 0. Returns 0 or a negative errno; close it either way. */
int trace_server_listen(struct trace_server *trace_server, uint16_t port);
/* Borrows `file` and `origin`. Returns 0 or a negative errno. */
int trace_server_start(struct trace_server *trace_server, int file, const char *name,
		       const char *origin);
/* Answers requests; returns once something has happened, or after `wait_ms`. */
void trace_server_run(struct trace_server *trace_server, int wait_ms);
void trace_server_close(struct trace_server *trace_server);
