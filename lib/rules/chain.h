/* lib/rules/chain.h: runs one output's rules, in order, on a timeline's events.
 *
 * If a rotation cuts a slice before the rules can decide on it, the piece is withheld. If a later
 * piece is kept, it is extended to cover the whole slice. */
#pragma once

#include "lib/rules/step.h"

#define CHAIN_MAX_WITHHELD 16384

struct chain_options {
	struct catalog *catalog;
	const struct track_table *track_table;
	/* The common rules, then the output's own. Either may be NULL, as may its counts. */
	const struct rules *rules[2];
	struct rule_counts *counts[2];
	struct decisions *decisions; /* needed if there is a keep_trace rule */
	bool has_neighbours;
	size_t tree_rule_count; /* in all outputs' chains, which share memory; may be 0 */
	bool is_replay;         /* it only tells what is kept, and will not be saved or look back */
	bool is_watched;        /* by a trigger, which needs the age of every open slice */
	struct str saved;       /* from chain_save() of the previous segment */
};

struct chain {
	struct step_context context;
	struct step *steps;
	size_t step_count, keep_trace_count;
	struct rule_counts uncounted;
	/* Caches, for each name and its latest category, the steps that can apply to it. */
	struct step_mask {
		uint64_t steps;
		uint32_t category;
		bool known;
	} * step_masks;
	size_t step_mask_capacity;

	bool is_watched;
	bool ages_pieces; /* an open piece lasts until its process's last heartbeat */
	struct buffer aged;
	struct windows was_withheld, withheld;
	struct map not_yet_seen; /* the keys of `was_withheld` not yet seen in this segment */
	bool left_open;          /* the last dropped event ends a slice whose start was written */
	bool made_whole;         /* the last kept event was extended to the whole slice */
	struct step *stopped_at; /* the one that dropped or withheld the last event */

	/* The last span as it came, for its own events, and the step that stopped it, if any. */
	struct buffer span;
	uint32_t span_name;
	struct step *span_stopped_at;
};

/* NULL if there are no rules. */
struct chain *chain_new(const struct chain_options *options);
/* Makes one that adds to `decisions` the traces that match. It counts nothing, and what it returns
 * means nothing. The options must have a keep_trace rule. */
struct chain *chain_new_deciding(struct chain_options options);
/* Returns the event to write, which is valid until the next call, or NULL. Traces must come
 * depth first. */
const struct event *chain_apply(struct chain *chain, const struct event *event);
bool chain_has_rule(const struct chain *chain, enum rule_kind kind);
/* `preview` has the same rules, gets all of the segment's events first, and outlives `chain`. Only
 * so can keep_tree keep the pauses that overlap the segment's spans. */
void chain_use_preview(struct chain *chain, struct chain *preview);
/* Whether the chain may keep events from earlier segments, or extend a kept slice back before its
 * position in the timeline. */
bool chain_may_look_back(const struct chain *chain);

/* A look-back takes these steps, and then applies the chain to the events not yet written. */

/* Call after the segment's last event. Returns whether it dropped spans that may turn out to
 * descend from a kept one, through a span of an earlier segment. */
bool chain_end_segment(struct chain *chain);
/* Takes each event of the earlier segments. */
void chain_note_earlier(struct chain *chain, const struct event *event);
/* Returns whether this segment has such spans after all. */
bool chain_join_spans(struct chain *chain);
/* Whether the event is in a trace whose earlier events are wanted. */
bool chain_looks_back_for(const struct chain *chain, const struct event *event);

/* Appends what the chain of the next segment needs. */
void chain_save(struct chain *chain, struct buffer *out);
void chain_free(struct chain *chain);
