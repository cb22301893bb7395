/* daemon/viewers/handover.h: serves one file on loopback, at a secret path, to one web origin
 * and one local user. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/base/log.h"
#include "daemon/net/http_clients.h"

struct handover {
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
int handover_listen(struct handover *handover, uint16_t port);
/* Borrows `file` and `origin`. Returns 0 or a negative errno. */
int handover_start(struct handover *handover, int file, const char *name, const char *origin);
/* Answers requests; returns once something has happened, or after `wait_ms`. */
void handover_run(struct handover *handover, int wait_ms);
void handover_close(struct handover *handover);
