/* daemon/outputs/nats/announcer.h: tells the fleet which traces this host keeps, and hears which
 * the others keep.
 *
 * It has a connection of its own, so that batches which the broker refuses hold up no announcement.
 * Those to be sent and those that have come are both kept in the state directory. */
#pragma once

#include "daemon/nats/client.h"
#include "daemon/outputs/output.h"

/* For the loop. It sets the output's `wants_step` until it is stopped. */
struct announcer *announcer_start(struct output *output);
struct nats_client *announcer_client(struct announcer *announcer);
/* If `drains`, it first tries for a moment to send what waits. It frees itself afterwards, and
 * calls output_context_note_stopped(). */
void announcer_stop(struct announcer *announcer, bool drains);
void announcer_describe(struct announcer *announcer, struct json_object *status);

/* For the worker for passes. */
struct trace_announcer *announcer_of_route(struct announcer *announcer);
/* Announcements that come after a segment's last step has begun are logged for the next. */
void announcer_begin_step(struct announcer *announcer, uint64_t segment, bool is_last);
