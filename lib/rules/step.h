/* lib/rules/step.h: the state of one rule while it is applied to the events of one segment. chain.h
 * runs the steps in order. */
#pragma once

#include "lib/base/units.h"
#include "lib/rules/decisions.h"
#include "lib/rules/evaluator.h"
#include "lib/rules/rule.h"
#include "lib/rules/span_trees.h"
#include "lib/rules/trees.h"

/* Look-backs are indexed by process. This one is for the spans of traces, in any process. */
#define LOOK_BACK_OF_TRACES 0
/* A look-back finds a child that starts up to this long before its parent, by another clock. */
#define LOOK_BACK_SKEW_NS (5 * NS_PER_SECOND)

enum verdict {
	VERDICT_KEEP,
	VERDICT_DROP,
	VERDICT_WITHHOLD, /* for an open slice that may still be kept as a whole */
};

struct time_range {
	bool any;
	int64_t start_ns, end_ns;
};

static inline void time_range_extend(struct time_range *range, int64_t start_ns, int64_t end_ns)
{
	*range = (struct time_range){ true, range->any ? MIN(range->start_ns, start_ns) : start_ns,
				      range->any ? MAX(range->end_ns, end_ns) : end_ns };
}

/* What the steps of a chain share. */
struct step_context {
	struct evaluation evaluation;
	struct track_keys keys;
	struct decisions *decisions;
	bool is_deciding;    /* keep_trace only notes which traces match, and keeps everything */
	bool has_neighbours; /* there are segments before and after this one */
	bool has_samples, may_have_pauses; /* in this segment */
	bool saves_spans;                  /* for the next segment */
	/* The events come from earlier segments, and are kept if a root of this segment contains
	 * them. */
	bool looking_back;
	/* A slice of this segment was dropped that starts in an earlier one. It comes before the
	 * piece of any root that contains it. */
	bool has_dropped_early_slice;
	struct buffer copies[2]; /* of changed events */
	struct buffer text;
	/* For each process, the time range that kept roots cover in earlier segments. */
	struct time_range *look_backs;
	size_t look_back_capacity;
	struct time_range earlier; /* of each process's latest time in earlier segments */
	struct map traces;  /* the trace_id_hash() of those whose spans are looked back for */
	uint64_t trees_cut; /* roots that were not remembered for lack of room */
};

struct step {
	const struct rule *rule;
	struct rule_counts *counts;
	struct evaluator evaluator;
	uint16_t trace_bit; /* of a keep_trace rule, in a `struct decision` */
	uint32_t *known;    /* by text or frame: 0, or 1 + the new name or whether it is hidden */
	size_t known_capacity;
	struct open_trees kept, dropped;
	struct windows chosen; /* of kept roots that have samples or pauses, or reach into earlier
				  segments */
	struct windows *previewed; /* the `chosen` of a chain that has seen the whole segment */
	/* Windows of kept roots, and of roots that `sample` dropped, for children that arrive late.
	 * `inherited*` come from earlier segments, and `last_*` are saved for later ones. */
	struct windows inherited, inherited_dropped, last_kept, last_dropped;
	struct windows enclosing; /* of kept roots in lanes, for the spans within them */
	struct span_trees spans;  /* those that `keep_tree` keeps, or that `sample` drops */
};

enum verdict step_keep_tree(struct step *step, struct step_context *context,
			    const struct event *event);
/* Whether it is a whole slice in no trace, which starts before the last rotation. */
bool step_starts_earlier(const struct step_context *context, const struct event *event);
enum verdict step_sample(struct step *step, struct step_context *context,
			 const struct event *event);
/* Shows either of them a span that an earlier step has dropped, whose children may yet come. */
void step_pass_over(struct step *step, struct step_context *context, const struct event *span);
/* It may replace the event with a changed copy. */
enum verdict step_keep_trace(struct step *step, struct step_context *context,
			     const struct event **event);
/* Returns a copy in `copy`, which is empty, with the arg `traced.incomplete`. */
const struct event *step_mark_incomplete(struct catalog *catalog, const struct event *event,
					 struct buffer *copy);
/* Both return the event, or a changed copy. */
const struct event *step_rename(struct step *step, struct step_context *context,
				const struct event *event);
const struct event *step_hide_frames(struct step *step, struct step_context *context,
				     const struct event *event);
/* The name that `name` becomes. */
uint32_t step_new_name(struct step *step, struct step_context *context, uint32_t name);

/* An empty buffer for a changed copy of `event`. */
static inline struct buffer *step_copy_buffer(struct step_context *context,
					      const struct event *event)
{
	struct buffer *copy = &context->copies[(const char *)event == context->copies[0].data];

	buffer_reset(copy, MiB);
	return copy;
}
