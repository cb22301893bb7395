/* The keep_trace rule. A deciding chain notes which traces match, and then any chain can apply
 * that. */
#include "lib/model/args.h"
#include "lib/rules/step.h"
#include "lib/rules/trace_state.h"

#define TRACE_STATE_KEY "trace_state"

static struct str trace_state_of(const struct catalog *catalog, const struct event *event)
{
	struct str details;

	if (likely(!(span_context_of(event)->flags & SPAN_HAS_DETAILS)))
		return STR("");
	span_attributes(event, &details);

	uint32_t key = catalog_find_text(catalog, STR(TRACE_STATE_KEY));
	struct arg state = args_find(catalog, details, key);

	return key && state.type == ARG_STRING ? state.text : STR("");
}

/* Whether `else` chooses its trace. Only a span has the trace state that may decide that. */
static bool is_chosen(const struct step *step, const struct step_context *context,
		      const struct event *event)
{
	return step->rule->share > 0 && event->kind == EVENT_SLICE &&
	       trace_randomness(trace_state_of(context->evaluation.catalog, event),
				span_context_of(event)->trace_id) >= step->rule->threshold;
}

static void decide(struct step *step, struct step_context *context, const struct event *event)
{
	struct decisions *decisions = context->decisions;
	struct trace_id id = span_context_of(event)->trace_id;

	if (evaluate(&step->evaluator, event) == TRUTH_YES) {
		decisions_note_match(decisions, span_context_of(event));
		decisions->longest_ns = MAX(decisions->longest_ns,
					    event_end_ns(event) - event_extras(event).began_ns);
	} else if (!is_chosen(step, context, event)) {
		return;
	}
	if (!(decisions_of(decisions, id).matched & step->trace_bit))
		decisions_add(decisions, trace_id_hash(id), trace_id_key(id),
			      (struct decision){ .matched = step->trace_bit });
}

static const struct event *with_trace_state(struct step_context *context, const struct event *span,
					    struct str state)
{
	struct catalog *catalog = context->evaluation.catalog;
	uint32_t key = catalog_add_own_text(catalog, STR(TRACE_STATE_KEY));
	struct str details, attributes = span_attributes(span, &details);
	struct event_extras extras = event_extras(span);
	struct buffer args = { 0 }, *copy = step_copy_buffer(context, span);

	arg_append(&args,
		   (struct arg){ .type = ARG_OBJECT,
				 .key = catalog_add_own_text(catalog, STR(SPAN_DETAILS_KEY)) });

	size_t empty_len = args.len;

	if (state.len)
		arg_append(&args, (struct arg){ .type = ARG_STRING, .key = key, .text = state });
	for (const char *at = details.data, *start = at; at < str_end(details); start = at)
		if (arg_take_whole(NULL, &at).key != key)
			buffer_append_str(&args, str_between(start, at));

	bool has_details = args.len > empty_len;

	arg_append(&args, (struct arg){ .type = ARG_END });
	args.len = has_details ? args.len : 0;
	buffer_append_str(&args, attributes);

	struct span_context *changed = (struct span_context *)span_context_of(
		event_append(copy, span, buffer_str(&args), &extras));

	changed->flags = (uint16_t)((changed->flags & ~SPAN_HAS_DETAILS) |
				    (has_details ? SPAN_HAS_DETAILS : 0));
	buffer_free(&args);
	return event_set_flows(copy, event_flows(span));
}

/* A chosen span says at what odds it was kept. Any other was kept at odds that nobody knows. */
static const struct event *with_threshold(const struct step *step, struct step_context *context,
					  const struct event *span)
{
	struct str state = trace_state_of(context->evaluation.catalog, span);
	uint64_t before = trace_state_threshold(state), after = THRESHOLD_NONE;

	if (is_chosen(step, context, span))
		after = before == THRESHOLD_NONE ? step->rule->threshold
						 : MAX(before, step->rule->threshold);
	if (after == before)
		return span;
	context->text.len = 0;
	trace_state_append(&context->text, state, after);
	return with_trace_state(context, span, buffer_str(&context->text));
}

/* The span's own clock may be any, so its length is also laid against ours. */
static bool may_lack_spans(const struct decisions *decisions, struct decision decision,
			   const struct event *span)
{
	int64_t began_ns = event_extras(span).began_ns;

	return decision_is_new(decisions, decision) &&
	       (decision.is_incomplete ||
		MAX(began_ns, decisions->started_ns - (event_end_ns(span) - began_ns)) <
			decisions->forgotten_ns);
}

enum verdict step_keep_trace(struct step *step, struct step_context *context,
			     const struct event **event)
{
	const struct span_context *span = span_context_of(*event);

	if (!span)
		return VERDICT_KEEP;
	if (context->is_deciding) {
		decide(step, context, *event);
		return VERDICT_KEEP;
	}

	struct decision decision = decisions_of(context->decisions, span->trace_id);

	if (!(decision.matched & step->trace_bit))
		return (*event)->flags & EVENT_CONTINUES ? VERDICT_WITHHOLD : VERDICT_DROP;

	bool matches = evaluate(&step->evaluator, *event) == TRUTH_YES;

	step->counts->matched += matches;
	if ((*event)->kind == EVENT_SLICE)
		*event = with_threshold(step, context, *event);
	if (matches && (*event)->kind <= EVENT_INSTANT &&
	    may_lack_spans(context->decisions, decision, *event)) {
		*event = step_mark_incomplete(context->evaluation.catalog, *event,
					      step_copy_buffer(context, *event));
		context->trees_cut++;
	}
	return VERDICT_KEEP;
}
