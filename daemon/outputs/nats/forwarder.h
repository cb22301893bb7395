/* daemon/outputs/nats/forwarder.h: publishes the state directory's outbox files, oldest first.
 *
 * One batch is under way at a time, which keeps them in order. A file is deleted once the broker
 * has acknowledged all of it; after a restart it is sent again, and the repeats are dropped. */
#pragma once

#include "daemon/nats/client.h"

/* `when_closed` is called once it has stopped. */
struct forwarder *forwarder_start(uv_loop_t *loop, struct config *config,
				  const struct broker *broker, void (*when_closed)(void *context),
				  void *context);
struct nats_client *forwarder_client(struct forwarder *forwarder);
/* Call it when there is a new outbox file. */
void forwarder_wake(struct forwarder *forwarder);
/* If `drains`, it first sends what it can in a few seconds. It frees itself afterwards. */
void forwarder_stop(struct forwarder *forwarder, bool drains);
void forwarder_describe(struct forwarder *forwarder, struct json_object *status);
