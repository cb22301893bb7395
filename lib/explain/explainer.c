#include "lib/explain/explainer.h"

#include "lib/explain/activity_reader.h"
#include "lib/explain/critical_path.h"
#include "lib/model/pause.h"
#include "lib/rules/evaluator.h"
#include "lib/search/slice_request.h"
#include "lib/timeline/order.h"
#include "lib/timeline/sorter.h"
#include "lib/timeline/span_maker.h"

#define SORT_BYTES (4 * MiB)
#define NAMES_BYTES (2 * MiB)
/* A shorter request holds up nobody for long enough to be named. */
#define MIN_CULPRIT_NS NS_PER_MS

struct explainer {
	struct event_consumer consumer;
	const struct explain_query *query;
	struct explanation_visitor *visitor;
	struct evaluation evaluation;
	struct evaluator evaluator;
	struct slice_requests requests;

	struct activity activity;
	struct activity_reader reader;
	struct spilled_map request_names;
	bool has_samples;
	struct sorter sorter;
	struct explanation explanation;

	struct span_maker span_maker; /* for slices without ids */
	uint64_t track, made_traces;
	struct buffer copy, fields;
};

/* By trace, and the longest span first, so that a trace that is too large loses its shortest. */
static void order_by_trace(const void *context, const struct event *event, struct sort_key *key)
{
	(void)context;
	*key = (struct sort_key){ { trace_id_hash(span_context_of(event)->trace_id),
				    event->kind == EVENT_SLICE ? ~(uint64_t)event->dur_ns : 0 } };
}

static bool starts_in_window(const struct explainer *explainer, int64_t ns)
{
	return ns >= explainer->query->window.since_ns && ns < explainer->query->window.until_ns;
}

static bool matches(struct explainer *explainer, const struct event *slice)
{
	return evaluate(&explainer->evaluator, slice) == TRUTH_YES;
}

static bool is_wanted_slice(struct explainer *explainer, const struct event *slice)
{
	const struct explain_query *query = explainer->query;
	struct summary_request found = request_of_slice(&explainer->requests, slice);

	if (query->slice->name.len)
		return !explainer->made_traces && found.start_ns == query->slice->start_ns &&
		       found.dur_ns == query->slice->dur_ns &&
		       str_equal(found.name, query->slice->name);
	return !query->filter || matches(explainer, slice);
}

/* Returns the slice with a span context, if it is wanted or lies in one that is. */
static const struct event *make_span(struct explainer *explainer, const struct event *slice)
{
	uint64_t track = track_of(explainer->evaluation.track_table, slice);

	if (track != explainer->track)
		span_maker_end_track(&explainer->span_maker);
	explainer->track = track;
	slice = span_maker_put(&explainer->span_maker, slice);
	if (span_context_of(slice) || !is_wanted_slice(explainer, slice))
		return slice;

	struct span_context root = { .trace_id = { { 0, ++explainer->made_traces } },
				     .span_id = 2 };
	struct event_extras extras = event_extras(slice);

	explainer->copy.len = explainer->fields.len = 0;
	span_fields_append(&explainer->fields, &root, STR(""));
	extras.fields = buffer_str(&explainer->fields);
	return span_maker_put(&explainer->span_maker,
			      event_append(&explainer->copy, slice, event_args(slice), &extras));
}

static void note_name(struct explainer *explainer, const struct event *span)
{
	const struct span_context *context = span_context_of(span);
	uint32_t process = catalog_process_of(explainer->activity.catalog, span->thread);

	if (span->kind == EVENT_SLICE && span->dur_ns >= MIN_CULPRIT_NS && span_is_entry(context) &&
	    explainer->has_samples)
		spilled_map_set(&explainer->request_names,
				request_name_key(context->trace_id, process),
				label_span(explainer->explanation.request.labeller, span).name);
}

static void collect(struct event_consumer *consumer, const struct event *event)
{
	struct explainer *explainer = CONTAINER_OF(consumer, struct explainer, consumer);
	const struct explain_query *query = explainer->query;
	const struct catalog *catalog = explainer->activity.catalog;

	if (activity_reader_take(&explainer->reader, event))
		return;
	if (span_context_of(event) && event_is_wait_end(catalog, event))
		activity_note_wait(&explainer->activity, event->thread);
	else if (event->kind != EVENT_SLICE)
		return;
	if (span_context_of(event)) {
		note_name(explainer, event);
		if (query->slice)
			return;
	}
	if (query->slice)
		event = make_span(explainer, event);
	if (span_context_of(event) &&
	    (!query->traces || query->traces->passes(query->traces, event)))
		sorter_add(&explainer->sorter, event);
}

static bool span_matches(struct explainer *explainer, const struct span_node *node)
{
	const struct event *event = span_tree_event(&explainer->explanation.request.tree, node);

	if (node->is_entry)
		((struct span_context *)span_context_of(event))->flags |= SPAN_PARENT_ELSEWHERE;
	return matches(explainer, event);
}

static bool is_longer(const struct span_node *a, const struct span_node *b)
{
	int64_t a_ns = a->end_ns - a->start_ns, b_ns = b->end_ns - b->start_ns;

	return a_ns != b_ns ? a_ns > b_ns : a->start_ns < b->start_ns;
}

/* Whether a span around it, in another process and outside the window, would be the request, and
 * lies at another time altogether. */
static bool is_skewed(struct explainer *explainer, uint32_t index, bool uses_filter)
{
	struct span_tree *tree = &explainer->explanation.request.tree;
	const struct span_node *node = &tree->nodes[index], *above = node;

	while (above->parent != SPAN_NO_NODE &&
	       span_context_of(span_tree_event(tree, above))->kind != SPAN_KIND_CONSUMER) {
		above = &tree->nodes[above->parent];
		if (above->process != node->process &&
		    !starts_in_window(explainer, above->start_ns) &&
		    (above->start_ns > node->start_ns || above->end_ns < node->start_ns) &&
		    (uses_filter ? span_matches(explainer, above) : above->is_entry))
			return true;
	}
	return false;
}

/* The span that `traced find` lists for the trace, or SPAN_NO_NODE. */
static uint32_t find_slowest(struct explainer *explainer, bool uses_filter)
{
	struct span_tree *tree = &explainer->explanation.request.tree;
	uint32_t found = SPAN_NO_NODE;

	for (uint32_t i = 0; i < tree->count; i++) {
		const struct span_node *node = &tree->nodes[i];

		if (starts_in_window(explainer, node->start_ns) &&
		    (found == SPAN_NO_NODE || is_longer(node, &tree->nodes[found])) &&
		    (uses_filter ? span_matches(explainer, node) : node->is_entry) &&
		    !slice_goes_on(span_tree_event(tree, node)))
			found = i;
	}
	return found != SPAN_NO_NODE && explainer->query->skips_skewed &&
			       is_skewed(explainer, found, uses_filter)
		       ? SPAN_NO_NODE
		       : found;
}

static uint32_t find_outermost(const struct span_tree *tree, uint32_t index)
{
	index = index == SPAN_NO_NODE ? tree->longest : index;
	while (tree->nodes[index].parent != SPAN_NO_NODE)
		index = tree->nodes[index].parent;
	return index;
}

static void explain_trace(struct explainer *explainer)
{
	const struct explain_query *query = explainer->query;
	struct request *request = &explainer->explanation.request;

	span_tree_link(&request->tree);

	uint32_t root = find_slowest(explainer, query->filter && !query->slice);
	bool is_match = root != SPAN_NO_NODE;

	if (!is_match && query->takes_others)
		root = find_slowest(explainer, false);
	if (query->takes_outermost && request->tree.count)
		root = find_outermost(&request->tree, root);
	if (root != SPAN_NO_NODE) {
		request_start_at(request, root);
		explain_request(&explainer->explanation);

		const struct request_span *span = &request->spans[root];
		struct summary_request row = request_of_slice(
			&explainer->requests,
			span_tree_event(&request->tree, &request->tree.nodes[root]));

		explainer->copy.len = 0;
		buffer_append_str(&explainer->copy, query->slice ? STR("") : row.trace);
		row.trace = buffer_str(&explainer->copy);
		row.start_ns = span->start_ns;
		row.dur_ns = span->end_ns - span->start_ns;
		explainer->visitor->visit(explainer->visitor, &explainer->explanation, &row,
					  is_match);
	}
	request_clear(request);
}

static void explain_traces(struct explainer *explainer)
{
	struct trace_id id = { { 0 } };

	sorter_rewind(&explainer->sorter);
	for (const struct event *event; (event = sorter_next(&explainer->sorter));) {
		if (!trace_id_equal(span_context_of(event)->trace_id, id))
			explain_trace(explainer);
		id = span_context_of(event)->trace_id;
		request_add(&explainer->explanation.request, event);
	}
	explain_trace(explainer);
}

static int explainer_free(struct explainer *explainer)
{
	int errs[] = { sorter_free(&explainer->sorter), activity_free(&explainer->activity),
		       spilled_map_free(&explainer->request_names),
		       request_free(&explainer->explanation.request) };

	causes_free(&explainer->explanation.causes);
	causes_free(&explainer->explanation.queued);
	interner_free(&explainer->explanation.culprits);
	evaluator_free(&explainer->evaluator);
	matcher_free(&explainer->evaluation.matcher);
	slice_requests_free(&explainer->requests);
	span_maker_free(&explainer->span_maker);
	buffer_free(&explainer->copy);
	buffer_free(&explainer->fields);
	for (size_t i = 0; i < COUNT_OF(errs); i++)
		if (errs[i])
			return errs[i];
	return 0;
}

int explain_timeline(const struct explain_query *query, struct timeline *timeline,
		     struct labeller *labeller, struct explanation_visitor *visitor)
{
	const struct track_table *track_table = timeline_track_table(timeline);
	struct catalog *catalog = (struct catalog *)track_table->catalog;
	struct explainer explainer = {
		.consumer = { collect },
		.query = query,
		.visitor = visitor,
		.evaluation = { .catalog = catalog, .track_table = track_table },
		.requests.services.track_table = track_table,
		.request_names = { .memory_bytes = NAMES_BYTES, .scratch_dir = query->scratch_dir },
		.sorter = { .key_of = order_by_trace,
			    .memory_bytes = SORT_BYTES,
			    .scratch_dir = query->scratch_dir },
		.explanation = { .request = { .tree = { .catalog = catalog,
							.events.scratch_dir = query->scratch_dir },
					      .activity = &explainer.activity,
					      .labeller = labeller },
				 .request_names = &explainer.request_names },
		.span_maker.track_table = track_table,
		.has_samples = track_table_threads_with(track_table, 1u << EVENT_SAMPLE),
	};

	explainer.reader = (struct activity_reader){ .activity = &explainer.activity,
						     .ranks.catalog = catalog };
	activity_init(&explainer.activity, catalog, query->scratch_dir);
	if (query->filter)
		evaluator_init(&explainer.evaluator, &explainer.evaluation, query->filter);

	int err = timeline_drain(timeline, &explainer.consumer);

	timeline_shrink(timeline);
	activity_reader_finish(&explainer.reader);
	if (!err)
		explain_traces(&explainer);

	int free_err = explainer_free(&explainer);

	return err ? err : free_err;
}
