/* daemon/core/status.h: the daemon's account of itself. Its metrics are made from the same. */
#pragma once

#include "daemon/core/daemon.h"

/* What `traced status --json` prints. */
struct json_object *status_of(const struct daemon *daemon);
