/* lib/pipeline/trace_query.h: which traces are wanted from earlier events, and where they go. */
#pragma once

#include "lib/model/span_context.h"
#include "lib/timeline/timeline.h"

/* Embed it in the caller's state. */
struct trace_query {
	const uint64_t *keys; /* the trace_id_key() of each wanted trace, ascending and distinct */
	size_t key_count;
	/* Several traces may have one key, so this has the last word. */
	bool (*wants)(struct trace_query *query, struct trace_id id);
	struct catalog *catalog;           /* that of `timeline` */
	struct timeline *timeline;         /* gets the events */
	size_t memory_bytes;               /* for sorting a segment again */
	struct frame_mapper *frame_mapper; /* for its samples; may be NULL */
};
