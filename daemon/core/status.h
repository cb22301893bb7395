/* daemon/core/status.h: the daemon's status as JSON. The metrics are derived from it. */
#pragma once

#include "daemon/core/parts.h"

/* What `traced status --json` prints. */
struct json_object *status_of(struct parts *parts);
