/* daemon/core/status.h: the daemon's account of itself. Its metrics are made from the same. */
#pragma once

#include "daemon/core/parts.h"

/* What `traced status --json` prints. */
struct json_object *status_of(struct parts *parts);
