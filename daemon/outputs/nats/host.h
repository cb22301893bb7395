/* daemon/outputs/nats/host.h: the name and id by which collectors know this daemon. It blocks on
 * the disk. */
#pragma once

#include "daemon/config/config.h"
#include "lib/fleet/batch.h"

/* Both return 0 or a negative errno. */

/* Sets the name, and the id of a host that is still zeroed. The id is made on first use, and kept
 * in the state directory. */
int host_update(const struct config *config, struct host *host);
int host_read_run(const char *state_dir, uint64_t segment, uint64_t *run);
