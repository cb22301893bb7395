/* lib/rules/chain.h: runs one output's rules, in order, on a timeline's events.
 *
 * A slice that a rotation cuts before the rules can judge it is withheld. If a
 * later piece is kept, that piece then stands for the whole. */
#pragma once

#include "lib/rules/step.h"

#define CHAIN_MAX_WITHHELD 16384

struct chain_options {
	struct catalog *catalog;
	const struct track_table *track_table;
	/* The common rules, then the output's own. Either may be NULL, as may its counts. */
	const struct rules *rules[2];
	struct rule_counts *counts[2];
	bool has_neighbours;
	struct str saved; /* by the chain of the segment before */
};

struct chain {
	struct step_context context;
	struct step *steps;
	size_t step_count;
	struct rule_counts uncounted;
	/* For each name, with the category it last came with, the steps that can concern it. */
	struct concern {
		uint64_t steps;
		uint32_t category;
		bool known;
	} * concerns;
	size_t concern_capacity;

	struct windows was_withheld, withheld;
	struct map unsettled; /* the keys of `was_withheld` that have not come again */
	bool left_open;  /* of the event last dropped: it ends a slice that was written so far */
	bool made_whole; /* of the event last kept */
};

/* NULL if there are no rules. */
struct chain *chain_new(const struct chain_options *options);
/* Returns the event to write, which is valid until the next call, or NULL. */
const struct event *chain_apply(struct chain *chain, const struct event *event);
/* Whether what it keeps may start earlier than its place in the timeline, or be joined by earlier
 * events. */
bool chain_may_look_back(const struct chain *chain);
/* Appends what the chain of the next segment needs. */
void chain_save(struct chain *chain, struct buffer *out);
void chain_free(struct chain *chain);
