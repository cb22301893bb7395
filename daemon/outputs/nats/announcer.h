/* daemon/outputs/nats/announcer.h: tells the fleet which traces this host keeps, and hears which
 * the others keep.
 *
 * It has a connection of its own, so that batches which the broker refuses hold up no announcement.
 * Those to be sent wait in the state directory. Those that come wait in memory for the next live
 * step, and it asks for no more while there are enough for one. */
#pragma once

#include "daemon/nats/client.h"
#include "daemon/outputs/output.h"

/* For the loop. It raises the output's `step_need` until it is stopped. */
struct announcer *announcer_start(struct output *output);
struct nats_client *announcer_client(struct announcer *announcer);
/* If `drains`, it first tries for a moment to send what waits. It frees itself afterwards, and
 * calls output_context_note_stopped(). */
void announcer_stop(struct announcer *announcer, bool drains);
void announcer_describe(struct announcer *announcer, struct json_object *status);

/* For the worker for passes. */
struct trace_announcer *announcer_of_route(struct announcer *announcer);
/* Moves the announcements that have come to their log, as part of `segment`. Returns 0 or a
 * negative errno. */
int announcer_log_received(struct announcer *announcer, const struct spool_view *spool,
			   uint64_t segment);
