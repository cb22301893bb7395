/* daemon/outputs/nats/forwarder.h: publishes a queue's batches, oldest first.
 *
 * One batch is under way at a time, which keeps them in order. After a crash that one is sent
 * again, and a collector drops the repeat. */
#pragma once

#include "daemon/nats/client.h"
#include "daemon/queue/queue.h"

/* `when_closed` is called once it has stopped. */
struct forwarder *forwarder_start(uv_loop_t *loop, struct config *config,
				  const struct broker *broker, struct queue *queue,
				  void (*when_closed)(void *context), void *context);
struct nats_client *forwarder_client(struct forwarder *forwarder);
/* If `drains`, it first sends what it can in a few seconds. It frees itself afterwards. */
void forwarder_stop(struct forwarder *forwarder, bool drains);
void forwarder_describe(struct forwarder *forwarder, struct json_object *status);
