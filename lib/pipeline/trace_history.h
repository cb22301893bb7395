/* lib/pipeline/trace_history.h: what keep_trace knows of the events before a timeline, and leaves
 * for those after it. */
#pragma once

#include "lib/pipeline/trace_query.h"
#include "lib/rules/decisions.h"

/* The traces of a timeline, of which a few in a very large one may be missed in the list. */
struct present_traces {
	struct bloom filter;
	struct spill hashes;
	uint64_t count;
	struct trace_id last_id;
};

struct trace_history {
	struct present_traces present;
	size_t memory_bytes;               /* for the decisions of all routes */
	struct span_history *span_history; /* for the events that `load` gives; may be NULL */

	/* These are called in this order for each route with keep_trace, once `present` and the
	 * timeline's own decisions are complete. */
	/* Only for a route in a fleet. `is_looked_back` says that live steps have read back the
	 * earlier spans, or that nothing is written. */
	void (*add_announced)(struct trace_history *history, struct decisions *decisions,
			      bool is_looked_back);
	void (*recall)(struct trace_history *history, uint64_t route_key,
		       struct decisions *decisions);
	void (*save)(struct trace_history *history, uint64_t route_key,
		     struct decisions *decisions);
	/* Returns 0 or a negative errno. */
	int (*load)(struct trace_history *history, uint64_t route_key, struct trace_query *query);
	/* May be NULL. How many of the present traces are new. */
	uint64_t (*count_new)(struct trace_history *history);
};

struct recalling {
	struct decisions *decisions;
	const struct present_traces *present;
	bool is_from_live; /* a live pass over the same segment made the decisions */
};

/* Adds what an array of `struct saved_decision` says about the present traces. `context` is a
 * `struct recalling`. */
void decisions_recall(void *context, struct buffer *saved);
/* Passes them to `reader` as arrays of `struct saved_decision`. */
void decisions_save(struct decisions *decisions, spill_reader *reader, void *context);

/* `event_bytes` is the size of the events that the traces are in. */
static inline void present_traces_init(struct present_traces *present, uint64_t event_bytes,
				       const char *scratch_dir)
{
	*present = (struct present_traces){ .hashes.scratch_dir = scratch_dir };
	bloom_init(&present->filter, MAX(16 * KiB, MIN(event_bytes / 16, MiB)));
}

ALWAYS_INLINE void present_traces_add(struct present_traces *present, struct trace_id id)
{
	if (trace_id_equal(id, present->last_id))
		return;

	uint64_t hash = trace_id_hash(id);

	present->last_id = id;
	if (!bloom_add(&present->filter, hash))
		return;
	present->count++;
	buffer_append(&present->hashes.recent, &hash, sizeof(hash));
	spill_flush_if_full(&present->hashes);
}

static inline void present_traces_free(struct present_traces *present)
{
	bloom_free(&present->filter);
	spill_replay(&present->hashes, NULL, NULL);
}
