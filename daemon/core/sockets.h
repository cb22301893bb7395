/* daemon/core/sockets.h: changes the listeners and the metrics socket together, or not at all. */
#pragma once

#include "daemon/core/parts.h"

struct sockets_change {
	struct listeners_change *listeners;
	struct metrics_change *metrics;
	struct socket_file *control_file;
};

/* On the loop. */
struct sockets_change sockets_snapshot(struct parts *parts);
/* Opens the new sockets, and blocks. It restores deleted socket files, even if `config` is NULL. */
int sockets_prepare(struct sockets_change *change, const struct config *config,
		    struct error *error);
/* On the loop. */
void sockets_end(struct sockets_change *change, bool commits);
