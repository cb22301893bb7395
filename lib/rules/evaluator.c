/* Each comparison is computed once per text or frame, and cached by its number. */
#include "lib/rules/evaluator.h"

#include <limits.h>

#include "lib/base/alloc.h"
#include "lib/model/stack.h"
#include "lib/rules/resource.h"
#include "lib/rules/trace_ids.h"

#define LABEL_FIELDS (1u << OF_NAME | 1u << OF_CAT)
#define THREAD_FIELDS (1u << OF_PID | 1u << OF_TID | 1u << OF_PROCESS | 1u << OF_THREAD)

struct comparison {
	uint8_t *known; /* 0, or 1 + the result */
	size_t known_capacity;
	struct bound_path path;
};

static void bind_paths(struct evaluator *evaluator, const struct term *term)
{
	for (; term; term = term->next) {
		bind_paths(evaluator, term->operands);
		if (term->path_length)
			bind_path(&evaluator->comparisons[term->index].path, term,
				  evaluator->shared->catalog);
	}
}

static bool has_durations(const struct term *term)
{
	for (; term; term = term->next)
		if (term->operation > OP_NOT ? term->field == OF_DUR
					     : has_durations(term->operands))
			return true;
	return false;
}

bool expression_has_durations(const struct expression *expression)
{
	return expression && has_durations(expression->root);
}

bool rule_matches_by_age(const struct rule *rule)
{
	return rule->kind != RULE_KEEP && rule->kind != RULE_DROP && rule->kind != RULE_SAMPLE &&
	       expression_has_durations(rule->expression);
}

void evaluator_init(struct evaluator *evaluator, struct evaluation *shared,
		    const struct expression *expression)
{
	*evaluator = (struct evaluator){
		.shared = shared,
		.expression = expression,
		.comparisons = must_alloc(expression->comparison_count * sizeof(struct comparison)),
		.has_durations = expression_has_durations(expression),
		.truth_of_thread = TRUTH_UNKNOWN,
	};
	bind_paths(evaluator, expression->root);
}

void evaluator_free(struct evaluator *evaluator)
{
	for (unsigned i = 0; evaluator->expression && i < evaluator->expression->comparison_count;
	     i++)
		free(evaluator->comparisons[i].known);
	free(evaluator->comparisons);
	map_free(&evaluator->services);
}

static enum truth truth_of(bool holds)
{
	return holds ? TRUTH_YES : TRUTH_NO;
}

static bool compare_process(struct evaluator *evaluator, const struct term *term, uint32_t thread)
{
	const struct process_info *process =
		process_info_of(evaluator->shared->track_table, thread);

	return compare_text(evaluator->shared, term,
			    catalog_text(evaluator->shared->catalog,
					 process->name ? process->name : process->program));
}

static bool compare_resource(struct evaluator *evaluator, const struct term *term, uint32_t text)
{
	struct buffer attributes = { 0 };

	resource_append_attributes(&attributes, evaluator->shared->catalog, text);

	bool holds = compare_arg(evaluator->shared, term, &evaluator->comparisons[term->index].path,
				 buffer_str(&attributes));

	buffer_free(&attributes);
	return holds;
}

/* The text of the service.name of the event's resource, or 0. */
static uint32_t service_of(struct evaluator *evaluator, const struct event *event)
{
	uint32_t resource = event_field_find_text(event_fields(event), EVENT_FIELD_RESOURCE);

	if (!resource)
		return 0;
	if (!map_get(&evaluator->services, resource))
		map_set(&evaluator->services, resource,
			1ul + resource_service_name(evaluator->shared->catalog, resource));
	return (uint32_t)map_get(&evaluator->services, resource) - 1;
}

/* `id` is a text, a frame, a thread, a span kind or an index in expression_kinds, depending on the
 * field. For a name it is twice the text's number, plus 1 for a counter. For a service it is twice
 * its name's number, or twice the thread's plus 1. */
static COLD bool compare_id(struct evaluator *evaluator, const struct term *term, uint32_t id)
{
	const struct catalog *catalog = evaluator->shared->catalog;
	const struct track_table *track_table = evaluator->shared->track_table;

	switch (term->field) {
	case OF_NAME:
		return (id % 2 ? compare_track : compare_text)(evaluator->shared, term,
							       catalog_text(catalog, id / 2));
	case OF_CAT:
		return compare_categories(evaluator->shared, term, catalog_text(catalog, id));
	case OF_KIND:
		return compare_text(evaluator->shared, term, str_of(expression_kinds[id]));
	case OF_PID:
		return compare_identity(evaluator->shared, term,
					catalog_process(catalog, catalog_process_of(catalog, id)));
	case OF_TID:
		return compare_identity(evaluator->shared, term, catalog_thread(catalog, id));
	case OF_PROCESS:
		return compare_process(evaluator, term, id);
	case OF_SERVICE:
		return id % 2 ? compare_process(evaluator, term, id / 2)
			      : compare_text(evaluator->shared, term,
					     catalog_text(catalog, id / 2));
	case OF_SPAN_KIND:
		return compare_text(evaluator->shared, term, str_of(span_kind_name(id)));
	case OF_RESOURCE:
		return compare_resource(evaluator, term, id);
	case OF_THREAD:
		return compare_text(
			evaluator->shared, term,
			catalog_text(catalog, track_table->threads[id].name
						      ? track_table->threads[id].name
						      : catalog_thread(catalog, id).text));
	case OF_FRAME:
		return compare_text(evaluator->shared, term,
				    catalog_text(catalog, catalog_frame(catalog, id).name)) ||
		       compare_text(evaluator->shared, term,
				    catalog_text(catalog, catalog_frame(catalog, id).file));
	default:
		return compare_text(evaluator->shared, term, catalog_text(catalog, id));
	}
}

ALWAYS_INLINE bool compare_cached(struct evaluator *evaluator, const struct term *term, uint32_t id)
{
	struct comparison *comparison = &evaluator->comparisons[term->index];

	ARRAY_RESERVE(comparison->known, comparison->known_capacity, id + 1ul);
	if (unlikely(!comparison->known[id]))
		comparison->known[id] = 1 + compare_id(evaluator, term, id);
	return comparison->known[id] - 1;
}

static int64_t age_ns(const struct evaluator *evaluator, const struct event *piece)
{
	return (evaluator->takes_piece_as_is
			? event_end_ns(piece)
			: track_table_open_until_ns(evaluator->shared->track_table, piece)) -
	       event_extras(piece).began_ns;
}

/* The age from which on a comparison with `limit` no longer changes. */
static int64_t settling_age_ns(const struct term *term, const struct value *limit)
{
	return (int64_t)MIN(limit->number, EVENT_MAX_NS) +
	       (term->operation != OP_AT_LEAST && term->operation != OP_LESS);
}

static COLD enum truth compare_age(const struct evaluator *evaluator, const struct term *term,
				   const struct event *piece)
{
	int64_t ns =
		evaluator->assumed_age_ns ? evaluator->assumed_age_ns : age_ns(evaluator, piece);

	for (size_t i = 0; i < term->value_count; i++)
		if (ns < settling_age_ns(term, &term->values[i]))
			return TRUTH_PENDING;
	return truth_of(compare_number(term, ns));
}

/* A piece is compared by the whole slice's duration so far. */
static enum truth compare_duration(const struct evaluator *evaluator, const struct term *term,
				   const struct event *slice)
{
	if (unlikely(slice->flags & EVENT_CONTINUES))
		return compare_age(evaluator, term, slice);

	int64_t dur_ns = unlikely(slice->flags & EVENT_CONTINUED)
				 ? event_end_ns(slice) - event_extras(slice).began_ns
				 : slice->dur_ns;

	return truth_of(compare_number(term, dur_ns));
}

ALWAYS_INLINE bool awaits_end(const struct evaluator *evaluator, const struct event *event)
{
	return unlikely(event->flags & EVENT_CONTINUES) && !evaluator->takes_piece_as_is;
}

static enum truth compare_args(struct evaluator *evaluator, const struct term *term,
			       const struct event *event)
{
	struct bound_path *path = &evaluator->comparisons[term->index].path;

	if (compare_arg(evaluator->shared, term, path, event_args(event)))
		return TRUTH_YES;
	if (!awaits_end(evaluator, event))
		return TRUTH_NO;

	struct term presence = *term;

	presence.operation = OP_PRESENT;
	return compare_arg(evaluator->shared, &presence, path, event_args(event)) ? TRUTH_NO
										  : TRUTH_PENDING;
}

static bool has_frame(struct evaluator *evaluator, const struct term *term, struct str stack)
{
	uint32_t frame;

	EACH_FRAME(frame, stack)
		if (compare_cached(evaluator, term, frame))
			return true;
	return false;
}

/* `kind` is an index in expression_kinds. An async slice is both "slice" and "async". */
static bool is_of_kind(struct evaluator *evaluator, const struct term *term,
		       const struct event *event)
{
	uint32_t kind = event->kind == EVENT_SLICE     ? 0
			: event->kind == EVENT_INSTANT ? 2
			: event->kind == EVENT_COUNTER ? 3
			: event->kind == EVENT_SAMPLE  ? 4
						       : 5;

	return compare_cached(evaluator, term, kind) ||
	       (event_is_async(event) && compare_cached(evaluator, term, 1));
}

static bool compare_trace(struct evaluator *evaluator, const struct term *term,
			  const struct event *event)
{
	char digits[TRACE_ID_DIGITS];
	const struct span_context *span = span_context_of(event);

	if (term->operation == OP_PRESENT)
		return true;
	if (term->operation == OP_MATCH || span->flags & SPAN_NAMED_TRACE)
		return compare_text(evaluator->shared, term, trace_id_text(event, digits));
	for (size_t i = 0; i < term->value_count; i++)
		if (trace_id_is(span->trace_id, buffer_str(&term->values[i].text)))
			return true;
	return false;
}

/* Most catalogs lack the key, which is then not searched for with each event. */
static bool is_error(struct evaluator *evaluator, const struct event *event)
{
	const struct catalog *catalog = evaluator->shared->catalog;
	const struct span_context *span = span_context_of(event);
	uint32_t text_count = catalog_count(catalog, TABLE_TEXTS);

	if (text_count != evaluator->texts_without_error &&
	    catalog_find_text(catalog, STR("error")))
		return event_is_error(catalog, event);
	evaluator->texts_without_error = text_count;
	return span && span->status == SPAN_STATUS_ERROR;
}

static NOINLINE enum truth compare_span_field(struct evaluator *evaluator, const struct term *term,
					      const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (term->field == OF_SERVICE) {
		uint32_t name = service_of(evaluator, event);

		return truth_of(
			compare_cached(evaluator, term, name ? 2 * name : 2 * event->thread + 1));
	}
	if (term->field == OF_TRACE && span)
		return truth_of(compare_trace(evaluator, term, event));
	if (term->field == OF_TRACE && sample_names_no_span(event))
		return TRUTH_NO;
	if (event->kind == EVENT_COUNTER || event->kind == EVENT_SAMPLE)
		return TRUTH_UNKNOWN;
	if (term->field == OF_ERROR)
		return is_error(evaluator, event)     ? TRUTH_YES
		       : awaits_end(evaluator, event) ? TRUTH_PENDING
						      : TRUTH_NO;
	if (term->field == OF_RESOURCE)
		return truth_of(compare_cached(
			evaluator, term,
			event_field_find_text(event_fields(event), EVENT_FIELD_RESOURCE)));
	if (term->field != OF_TRACE && event->kind != EVENT_SLICE)
		return TRUTH_UNKNOWN;
	return truth_of(span &&
			(term->field == OF_ROOT    ? !span->parent_id
			 : term->field == OF_ENTRY ? span_is_entry(span)
						   : compare_cached(evaluator, term, span->kind)));
}

ALWAYS_INLINE enum truth compare(struct evaluator *evaluator, const struct term *term,
				 const struct event *event)
{
	bool is_sample = event->kind == EVENT_SAMPLE;

	switch (term->field) {
	case OF_NAME:
		return is_sample ? TRUTH_UNKNOWN
				 : truth_of(compare_cached(evaluator, term,
							   2 * event->name +
								   (event->kind == EVENT_COUNTER)));
	case OF_CAT:
		return is_sample ? TRUTH_UNKNOWN
				 : truth_of(compare_cached(evaluator, term, event->category));
	case OF_KIND:
		return truth_of(is_of_kind(evaluator, term, event));
	case OF_DUR:
		return event->kind == EVENT_SLICE ? compare_duration(evaluator, term, event)
						  : TRUTH_UNKNOWN;
	case OF_SOURCE:
		return truth_of(compare_cached(evaluator, term, event->source));
	case OF_FRAME:
		return is_sample ? truth_of(has_frame(evaluator, term, event_stack(event)))
				 : TRUTH_UNKNOWN;
	case OF_ARGS:
		return is_sample || event->kind == EVENT_COUNTER
			       ? TRUTH_UNKNOWN
			       : compare_args(evaluator, term, event);
	case OF_VALUE:
		return event->kind == EVENT_COUNTER ? truth_of(compare_number(term, event->value))
						    : TRUTH_UNKNOWN;
	case OF_PID:
	case OF_TID:
	case OF_PROCESS:
	case OF_THREAD:
		return truth_of(compare_cached(evaluator, term, event->thread));
	default:
		return compare_span_field(evaluator, term, event);
	}
}

/* A span's own event has the span's fields, and a name, a category and args of its own besides. */
static COLD enum truth compare_own_event(struct evaluator *evaluator, const struct term *term,
					 const struct event *event)
{
	if (term->field == OF_KIND)
		return compare(evaluator, term, event);
	if ((LABEL_FIELDS | 1u << OF_ARGS) >> term->field & 1 &&
	    compare(evaluator, term, event) == TRUTH_YES)
		return TRUTH_YES;
	return compare(evaluator, term, evaluator->span);
}

/* `fields` has a bit for each field that is looked at. The others count as unknown. With none, the
 * event is one of `evaluator->span`. */
static enum truth evaluate_term(struct evaluator *evaluator, const struct term *term,
				const struct event *event, unsigned fields)
{
	if (term->operation > OP_NOT)
		return likely(fields >> term->field & 1) ? compare(evaluator, term, event)
		       : fields                          ? TRUTH_UNKNOWN
				: compare_own_event(evaluator, term, event);

	enum truth decisive = term->operation == OP_OR ? TRUTH_YES : TRUTH_NO,
		   result = TRUTH_YES - decisive;

	for (const struct term *operand = term->operands; operand && result != decisive;
	     operand = operand->next) {
		enum truth truth = evaluate_term(evaluator, operand, event, fields);

		if (truth != TRUTH_YES - decisive && (truth == decisive || result != TRUTH_PENDING))
			result = truth;
	}
	return term->operation == OP_NOT && (result == TRUTH_YES || result == TRUTH_NO)
		       ? TRUTH_YES - result
		       : result;
}

/* Tries the limits of `term`, of those after it and of their operands. */
static void lower_matching_age(struct evaluator *evaluator, const struct term *term,
			       const struct event *piece, int64_t *least_ns)
{
	for (; term; term = term->next) {
		lower_matching_age(evaluator, term->operands, piece, least_ns);
		for (size_t i = 0; term->field == OF_DUR && i < term->value_count; i++) {
			int64_t ns = MAX(settling_age_ns(term, &term->values[i]), 1);

			evaluator->assumed_age_ns = ns;
			if ((!*least_ns || ns < *least_ns) &&
			    evaluate_term(evaluator, evaluator->expression->root, piece,
					  UINT_MAX) == TRUTH_YES)
				*least_ns = ns;
		}
	}
}

int64_t evaluator_matching_age_ns(struct evaluator *evaluator, const struct event *piece)
{
	int64_t least_ns = 0;

	lower_matching_age(evaluator, evaluator->expression->root, piece, &least_ns);
	evaluator->assumed_age_ns = 0;
	return least_ns;
}

bool evaluator_matches_by_age(struct evaluator *evaluator, const struct event *piece)
{
	const struct track_table *track_table = evaluator->shared->track_table;
	int64_t heartbeat_ns = process_info_of(track_table, piece->thread)->heartbeat_ns;
	int64_t matching_ns = evaluator_matching_age_ns(evaluator, piece);

	if (!matching_ns)
		return false;

	int64_t left_ns = matching_ns - MAX(age_ns(evaluator, piece), 0);

	if (left_ns > 0 && heartbeat_ns && track_table->next_match_ns)
		*track_table->next_match_ns =
			MIN(*track_table->next_match_ns, heartbeat_ns + left_ns);
	return left_ns <= 0;
}

enum truth evaluate(struct evaluator *evaluator, const struct event *event)
{
	const struct term *root = evaluator->expression->root;

	if (awaits_end(evaluator, event) && evaluator_matches_by_age(evaluator, event))
		return TRUTH_YES;
	if (unlikely(evaluator->thread != event->thread)) {
		evaluator->thread = event->thread;
		evaluator->truth_of_thread = evaluate_term(evaluator, root, event, THREAD_FIELDS);
	}
	return evaluator->truth_of_thread != TRUTH_UNKNOWN
		       ? evaluator->truth_of_thread
		       : evaluate_term(evaluator, root, event, UINT_MAX);
}

enum truth evaluate_own_event(struct evaluator *evaluator, const struct event *event,
			      const struct event *span)
{
	evaluator->span = span;
	return evaluate_term(evaluator, evaluator->expression->root, event, 0);
}

bool evaluator_rules_out(struct evaluator *evaluator, const struct event *event)
{
	return evaluate_term(evaluator, evaluator->expression->root, event, LABEL_FIELDS) ==
	       TRUTH_NO;
}
