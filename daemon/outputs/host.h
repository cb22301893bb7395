/* daemon/outputs/host.h: who this daemon is to a collector. It blocks on the disk. */
#pragma once

#include "daemon/config/config.h"
#include "lib/fleet/batch.h"

/* Of the metadata entry that holds a batch's `run`, so that a segment has the same whoever finishes
 * it. */
#define HOST_RUN_KEY UINT64_C(1)

/* Both return 0 or a negative errno. */

/* Sets the name, and the id of a host that is still zeroed. The id is made on first use, and kept
 * in the state directory. */
int host_update(const struct config *config, struct host *host);
int host_read_run(const char *state_dir, uint64_t segment, uint64_t *run);
