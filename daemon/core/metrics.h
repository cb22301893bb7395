/* daemon/core/metrics.h: serves /metrics over HTTP, on the daemon's own loop. */
#pragma once

#include "daemon/core/daemon.h"

/* Sets `result` to a server for `config`, or to NULL if that has none. A server that is there
 * already stays if its address is the same, and is otherwise for the caller to close.
 * Returns NULL, or what is wrong, to be freed. */
char *metrics_open(struct daemon *daemon, const struct config *config, struct metrics **result);
/* For these two, NULL is none. The first makes a Unix socket again if its file is gone. */
void metrics_restore(struct metrics *metrics);
void metrics_close(struct metrics *metrics);
