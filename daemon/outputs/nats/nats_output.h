/* daemon/outputs/nats/nats_output.h: the output that forwards to a NATS broker.
 *
 * Live steps and passes add batches to a queue in the state directory, and the forwarder sends them
 * from there. With keep_trace, the announcer has all hosts keep the same traces. */
#pragma once

#include "daemon/config/broker.h"
#include "daemon/outputs/output.h"

extern const struct output_kind nats_output;

/* NULL if `config` has no such output. */
const struct broker *nats_output_broker(const struct config *config);
/* Adds one, or gives the one there is this broker. It takes over `broker`. */
void nats_output_set_broker(struct config *config, struct broker *broker);
