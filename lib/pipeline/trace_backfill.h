/* lib/pipeline/trace_backfill.h: reads back the earlier events of the traces that keep_trace has
 * newly kept. */
#pragma once

#include "lib/pipeline/trace_history.h"

/* Gives them to `consumer` in a timeline's order, depth first. Of `options` it reads the catalog,
 * the memory, the frame mapper and the scratch directory. Returns 0 or a negative errno. */
int backfill_traces(struct trace_history *history, uint64_t route_key, struct decisions *decisions,
		    struct timeline_options options, struct event_consumer *consumer);
