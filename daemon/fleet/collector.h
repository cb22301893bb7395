/* daemon/fleet/collector.h: takes batches from the broker into the intake.
 *
 * A puller brings them. Each is acknowledged once it is synced to the spool. */
#pragma once

#include "daemon/fleet/link.h"

struct fleet;

struct collector *collector_start(struct fleet *fleet, struct config *config,
				  const struct broker *broker);
struct link *collector_link(struct collector *collector);
/* Whether the broker is known to hold more for it. */
bool collector_has_backlog(struct collector *collector);
/* It takes no more; what it has taken is still acknowledged. */
void collector_pause(struct collector *collector);
/* It acknowledges what it has taken, unless the disk takes seconds, and then frees itself. */
void collector_stop(struct collector *collector);
void collector_describe(struct collector *collector, struct json_object *status);
