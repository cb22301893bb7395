/* lib/timeline/traces.h: sorts spans and their instants by trace, and drops those that come twice.
 *
 * A repeat has the trace id, the span id and the start of a span that came before it, in the same
 * segment or in an earlier one. A fingerprint is a hash of those three. */
#pragma once

#include "lib/base/bloom.h"
#include "lib/model/counts.h"
#include "lib/model/span_tree.h"
#include "lib/model/track_table.h"
#include "lib/timeline/sorter.h"

struct traces;

/* Keeps the fingerprints of each segment for the segments after it. They are 64-bit numbers. */
struct span_history {
	/* Calls traces_add_earlier() for what earlier segments have saved. */
	void (*load)(struct span_history *history, struct traces *traces);
	void (*save)(struct span_history *history, struct trace_id id, struct str fingerprints);
};

struct traces {
	/* Set these, and what `sorter` needs, and zero the rest. */
	struct sorter sorter;
	struct track_table *track_table;
	struct source_counts *source_counts;
	struct span_history *history; /* may be NULL */
	size_t memory_bytes;          /* for a trace's tree, and half as much for traces' starts */
	bool is_depth_first;          /* else a trace's events come in order of arrival */

	struct trace_id last_id;
	struct bloom unlisted; /* the traces that the track table has no room for */
	bool was_drained;
};

/* A name means one trace only on one host. If the event's trace has a name and its process is from
 * another daemon, this gives it the id for that host. */
void traces_set_id_on_host(const struct track_table *track_table, struct event *event);
/* Takes an event for which event_is_in_trace() holds. */
void traces_add(struct traces *traces, const struct event *event, uint32_t order);
void traces_add_earlier(struct traces *traces, struct trace_id id, struct str fingerprints);
/* May be called more than once; nothing may be added afterwards. Returns 0 or a negative errno. */
int traces_drain(struct traces *traces, struct ordered_consumer *consumer);
void traces_free(struct traces *traces);
