/* lib/rules/decisions.h: which keep_trace rules of one output each trace has matched.
 *
 * A trace is kept once it has matched them all. Only the traces of one timeline are here, by
 * trace_id_hash(), and there may be any number of them. */
#pragma once

#include "lib/base/keyed_spill.h"
#include "lib/base/packed_map.h"
#include "lib/base/spilled_map.h"
#include "lib/model/span_context.h"

/* A configuration may have half as many, so that a command can add its own to a daemon's. */
#define DECISIONS_MAX_RULES 16

/* In the first two, bit N stands for the Nth keep_trace rule. */
struct decision {
	uint16_t matched;      /* by now */
	uint16_t earlier;      /* before this timeline */
	uint8_t is_sent;       /* a live pass has kept it: see pipeline/live.h */
	uint8_t is_incomplete; /* it has spans that cannot be had */
	uint8_t is_announced;  /* the fleet has been told of it */
	uint8_t is_absent : 4; /* it is announced, and has no event in this timeline */
	uint8_t has_key : 4;   /* set by decisions_add() if it was first added with its key */
};

/* A decision as it is saved for later timelines. */
struct __attribute__((packed, may_alias)) saved_decision {
	uint64_t hash;
	uint16_t matched;
};

struct decisions {
	uint16_t all_rules;
	uint64_t look_back_count; /* of those for which decision_needs_look_back() holds */
	struct packed_map by_hash;
	struct spilled_map overflow; /* those for which `by_hash` has no room */
	struct keyed_spill listed;   /* each with its first value */
	struct bloom changed;        /* those whose value is another by now */
	struct trace_id last_id;     /* a trace's events mostly come together */
	struct decision last;
	/* If set, `matches` gets the W3C id of each trace that an expression matches, perhaps
	 * several times. */
	bool lists_matches;
	struct spill matches;
	struct trace_id last_match;
	int64_t longest_ns; /* of the spans that have matched */
	/* A span that began before this may have had children that nothing is known of any more. */
	int64_t forgotten_ns, started_ns;
};

void decisions_init(struct decisions *decisions, size_t rule_count, size_t memory_bytes,
		    const char *scratch_dir);
struct decision decisions_of_hash(struct decisions *decisions, uint64_t hash);
/* Adds what is set in `more`. `key` is the trace_id_key() if it is known, and otherwise 0. */
void decisions_add(struct decisions *decisions, uint64_t hash, uint64_t key, struct decision more);
void decisions_note_match(struct decisions *decisions, const struct span_context *span);

struct decision_visitor {
	void (*visit)(struct decision_visitor *visitor, uint64_t hash, uint64_t key,
		      struct decision decision);
};

void decisions_visit(struct decisions *decisions, struct decision_visitor *visitor);
/* Returns 0, or the first error of the scratch files as a negative errno. */
int decisions_free(struct decisions *decisions);

ALWAYS_INLINE struct decision decisions_of(struct decisions *decisions, struct trace_id id)
{
	if (!trace_id_equal(id, decisions->last_id)) {
		decisions->last = decisions_of_hash(decisions, trace_id_hash(id));
		decisions->last_id = id;
	}
	return decisions->last;
}

static inline bool decision_was_kept(const struct decisions *decisions, struct decision decision)
{
	return decision.earlier == decisions->all_rules;
}

/* Whether the trace is kept from this timeline on, so that its earlier spans are wanted. */
static inline bool decision_is_new(const struct decisions *decisions, struct decision decision)
{
	return decision.matched == decisions->all_rules && !decision_was_kept(decisions, decision);
}

/* One that only an earlier pass knows of has no key, and that pass has read it back. */
static inline bool decision_needs_look_back(const struct decisions *decisions,
					    struct decision decision)
{
	return decision.has_key && decision_is_new(decisions, decision);
}
