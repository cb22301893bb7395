/* daemon/sources/nats/collector.h: takes batches from the broker into the intake.
 *
 * A thread fetches them (puller.h). Each is acknowledged once it is synced to the spool. */
#pragma once

#include "daemon/intake/intake.h"
#include "daemon/nats/client.h"

/* Collects from `config->collect`. `on_closed` is called once it has stopped. */
struct collector *collector_start(uv_loop_t *loop, struct intake *intake, struct config *config,
				  void (*on_closed)(void *context), void *context);
struct nats_client *collector_client(struct collector *collector);
/* Whether the broker is known to hold more batches for this collector. */
bool collector_has_backlog(struct collector *collector);
/* Stops taking batches. Those already taken are still acknowledged. */
void collector_pause(struct collector *collector);
/* It acknowledges what it has taken, unless the disk takes seconds, and then frees itself. */
void collector_stop(struct collector *collector);
void collector_describe(struct collector *collector, struct json_object *status);
