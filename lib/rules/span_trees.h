/* lib/rules/span_trees.h: tracks which spans descend from those that a rule has selected.
 *
 * A trace comes depth first, so within a segment it is enough to know the selected spans of the
 * current trace. Across segments a span is known by a key, the hash of its ids. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/span_context.h"
#include "lib/rules/windows.h"

/* The most spans that are held for a look-back. All tree rules of all outputs share it evenly. */
#define SPAN_TREES_MAX_HELD 131072

/* As a span id: every sample that names the trace, whichever span it names. */
#define SPAN_TREES_ALL_SAMPLES UINT64_C(0xa0761d6478bd642f)

/* Set `max_held` and zero the rest. Half as many spans are saved for the next segment. */
struct span_trees {
	size_t max_held;
	struct trace_id trace;
	struct map of_trace; /* the keys of the selected spans of `trace` */
	struct map held;     /* those saved by earlier segments, and those held for a look-back */
	struct map for_samples; /* those of this segment, whose samples come after all traces */
	struct windows inherited, to_save; /* only their keys are used */

	/* The events that are in no tree yet, of the traces that have a held span. */
	struct span_edge {
		uint64_t parent, child; /* `child` is 0 for an instant or a sample */
		bool is_current;        /* of this segment */
	} * edges;
	size_t edge_count, edge_capacity;
	size_t edges_before_trace;
	bool holds_of_trace, lost_edges;
};

/* Call these for a trace's events in depth-first order, starting with span_trees_contain(). */
bool span_trees_contain(struct span_trees *trees, const struct event *event);
/* A `span_id` of 0 stands for every span that has a parent. Does nothing past `max_count`. */
bool span_trees_add(struct span_trees *trees, uint64_t span_id, size_t max_count);
/* Saves a span for the next segment. The youngest are preferred. */
void span_trees_save_later(struct span_trees *trees, uint64_t span_id, int64_t age_ns);
/* Holds a span whose children may be in earlier segments. False if there are too many. */
bool span_trees_hold(struct span_trees *trees, uint64_t span_id);
/* Notes an event that is in no tree, but would be if a look-back found its parent to be. */
void span_trees_note_current(struct span_trees *trees, const struct event *event);
/* Remembers a span until the segment's samples have come. Does nothing past `max_count`. */
bool span_trees_add_for_samples(struct span_trees *trees, uint64_t span_id, size_t max_count);

/* These two take a sample that names a span, after the last trace. */
bool span_trees_contain_sample(const struct span_trees *trees, const struct event *sample);
/* As span_trees_note_current(), for a trace that has a held span. */
void span_trees_note_sample(struct span_trees *trees, const struct event *sample);

/* Call after the last trace. Returns whether any noted event is left. */
bool span_trees_end(struct span_trees *trees);
void span_trees_note_earlier(struct span_trees *trees, const struct event *event);
/* Adds each noted span that descends from a held one. Returns whether that includes events of this
 * segment. */
bool span_trees_join(struct span_trees *trees);

/* Whether spans younger than `age_ns` had no room to be saved. */
bool span_trees_forget_younger(const struct span_trees *trees, int64_t age_ns);
void span_trees_load(struct span_trees *trees, struct str *saved);
void span_trees_save(const struct span_trees *trees, struct buffer *out);
void span_trees_free(struct span_trees *trees);
