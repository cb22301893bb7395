/* lib/model/pause.h: the events that tell why a request did not run.
 *
 * A pause is a slice during which its thread ran no other request: a garbage collection, or one
 * long callback of an event loop. It delays every request that is open on the thread, so it is in
 * the trace of none, unless it has a trace id of its own. */
#pragma once

#include "lib/model/span_context.h"

#define PAUSE_GC_CATEGORY "gc"
#define PAUSE_LOOP_CATEGORY "loop"
#define PAUSE_LOOP_NAME "event loop blocked"
/* Of the instant at which a span runs again after a wait. */
#define WAIT_CATEGORY "wait"
#define WAIT_END_NAME "resumed"

/* False if no event of this catalog can be a pause. */
bool catalog_may_have_pauses(const struct catalog *catalog);
bool event_is_pause(const struct catalog *catalog, const struct event *event);
bool event_is_wait_end(const struct catalog *catalog, const struct event *event);
