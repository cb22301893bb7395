#include "lib/pipeline/trace_keeping.h"

#include "lib/base/alloc.h"
#include "lib/pipeline/deciding.h"
#include "lib/pipeline/trace_backfill.h"

struct backfilling {
	struct event_consumer consumer;
	struct exporter *exporter;
};

/* A trace that is left out will lack the spans of other hosts. */
static void announce_matches(void *context, struct buffer *matches)
{
	struct open_route *open = context;
	struct trace_announcer *announcer = open->route->announcer;
	const struct trace_id *ids = (const struct trace_id *)matches->data;

	for (size_t i = 0; i < matches->len / sizeof(*ids); i++) {
		struct decision decision = decisions_of(&open->decisions, ids[i]);

		if (decision.matched != open->decisions.all_rules || decision.is_announced ||
		    decision.is_sent)
			continue;

		bool is_put = announcer->put(announcer, ids[i], open->decisions.started_ns);

		decisions_add(&open->decisions, trace_id_hash(ids[i]), 0,
			      (struct decision){ .is_announced = true, .is_incomplete = !is_put });
	}
}

static void recall_decisions(struct exporter *exporter, struct open_route *open)
{
	struct trace_history *history = exporter->options->trace_history;
	struct live_route *live = open->route->live;
	struct chain_options counted = route_chain_options(exporter, open, true);
	uint64_t new_count = history->count_new ? history->count_new(history) : 0;

	if (open->route->is_in_fleet)
		history->add_announced(history, &open->decisions, live || !open->route->sink);
	if (live)
		live->read_decisions(
			live, decisions_recall,
			&(struct recalling){ &open->decisions, &history->present, true });
	history->recall(history, route_decision_key(open->route), &open->decisions);
	if (open->route->announcer) {
		exporter_note_error(exporter,
				    spill_replay(&open->decisions.matches, announce_matches, open));
		open->sink_error = open->route->announcer->flush(open->route->announcer);
	}
	history->save(history, route_decision_key(open->route), &open->decisions);
	count_traces(&counted, new_count);
	open->has_new_traces = !open->route->watcher && open->decisions.look_back_count;
}

void decide_for_routes(struct exporter *exporter, struct timeline *timeline)
{
	const struct export_options *options = exporter->options;
	struct trace_history *history = options->trace_history;
	size_t route_count = (size_t)(exporter->routes_end - exporter->routes), count = 0;
	struct chain_options *chains = must_alloc(route_count * sizeof(*chains));

	EACH_ROUTE(open, exporter) {
		decisions_init(&open->decisions,
			       rules_count_keep_traces(options->rules, open->route->rules),
			       (history ? history->memory_bytes : options->memory_bytes) /
				       route_count,
			       options->scratch_dir);
		open->decisions.lists_matches = open->route->announcer;
		if (open->decisions.all_rules)
			chains[count++] = route_chain_options(exporter, open, false);
	}
	if (count)
		exporter_note_error(exporter,
				    decide_traces(timeline, chains, count, options->event_filter,
						  history ? &history->present : NULL));
	EACH_ROUTE(open, exporter)
		if (history && open->decisions.all_rules)
			recall_decisions(exporter, open);
	free(chains);
}

/* Whether another route has written the trace's earlier events, or will have counted them. */
static bool is_written_elsewhere(const struct exporter *exporter, struct trace_id id)
{
	EACH_ROUTE(open, exporter) {
		struct decision decision = decisions_of(&open->decisions, id);

		if (!open->route->watcher &&
		    (decision_was_kept(&open->decisions, decision) ||
		     (open < exporter->backfilled && decision_is_new(&open->decisions, decision))))
			return true;
	}
	return false;
}

static void put_of_new_trace(struct event_consumer *consumer, const struct event *event)
{
	struct exporter *exporter = CONTAINER_OF(consumer, struct backfilling, consumer)->exporter;
	const struct span_context *span = span_context_of(event);
	unsigned count = received_count(event);

	track_table_grow(exporter->track_table);

	const struct event *kept = span ? chain_apply(exporter->backfilled->chain, event) : NULL;

	if (!kept)
		return;
	route_keep(exporter, exporter->backfilled, kept, count);
	if (!is_written_elsewhere(exporter, span->trace_id))
		counts_of_source(exporter->options->source_counts, event->source)->backfilled +=
			count;
}

void backfill_new_traces(struct exporter *exporter, struct open_route *open,
			 struct frame_mapper *frame_mapper)
{
	const struct export_options *options = exporter->options;
	struct backfilling backfilling = { { put_of_new_trace }, exporter };

	exporter->backfilled = open;
	exporter_note_error(
		exporter,
		backfill_traces(options->trace_history, route_decision_key(open->route),
				&open->decisions,
				(struct timeline_options){ .catalog = options->catalog,
							   .memory_bytes = options->memory_bytes,
							   .scratch_dir = options->scratch_dir,
							   .frame_mapper = frame_mapper },
				&backfilling.consumer));
	exporter->backfilled = NULL;
}
