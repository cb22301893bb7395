/* daemon/outputs/host.h: who this daemon is to a collector. It blocks on the disk. */
#pragma once

#include "daemon/config/config.h"
#include "lib/fleet/parcel.h"

/* The id is made on first use, and kept in the state directory. Returns 0 or a negative errno. */
int host_load(const struct config *config, struct host *host);
void host_forget_id(const char *state_dir);
