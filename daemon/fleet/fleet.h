/* daemon/fleet/fleet.h: the daemon's part in a fleet: it may forward, collect, both or neither. */
#pragma once

#include "daemon/fleet/forwarder.h"
#include "daemon/intake/intake.h"
#include "daemon/sources/nats/collector.h"

/* Set the first group and zero the rest. */
struct fleet {
	uv_loop_t *loop;
	struct intake *intake;
	void (*on_stopped)(struct fleet *fleet);

	struct forwarder *forwarder; /* each may be NULL */
	struct collector *collector;
	size_t link_count; /* with those that are still stopping */
	bool is_stopping;
};

/* Starts and stops clients to match. */
void fleet_configure(struct fleet *fleet, struct config *config);
/* True once all clients have ended; until then, wait for `on_stopped`. */
bool fleet_stop(struct fleet *fleet);
/* Adds "forward" and "collect" to the status, as far as they are on. */
void fleet_describe(const struct fleet *fleet, struct json_object *status);

/* For the clients. */
void fleet_link_closed(struct fleet *fleet);
