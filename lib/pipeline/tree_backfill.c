#include "lib/pipeline/tree_backfill.h"

struct backfilling {
	struct event_consumer to_chains, to_routes;
	struct exporter *exporter;
	bool is_second_drain; /* of the current segment */
};

static void backfill(struct event_consumer *consumer, const struct event *event)
{
	struct backfilling *backfilling = CONTAINER_OF(consumer, struct backfilling, to_routes);
	struct exporter *exporter = backfilling->exporter;
	unsigned count = received_count(event);
	bool was_written = false, is_written = false;

	/* A begin with no end among these events is already a piece in the current segment. */
	if (event->flags & EVENT_UNFINISHED && !backfilling->is_second_drain)
		return;
	if (backfilling->is_second_drain && exporter->options->event_filter &&
	    !exporter->options->event_filter->passes(exporter->options->event_filter, event))
		return;
	if (exporter->track_table->thread_count <= event->thread)
		track_table_grow(exporter->track_table);
	EACH_ROUTE(open, exporter) {
		if (open->route->watcher)
			continue;

		bool had = !open->replay_chain || chain_apply(open->replay_chain, event);
		bool is_wanted = !had && open->chain->context.looking_back &&
				 (!backfilling->is_second_drain ||
				  chain_looks_back_for(open->chain, event) ||
				  step_starts_earlier(&open->chain->context, event));
		const struct event *kept = is_wanted ? chain_apply(open->chain, event) : NULL;

		if (kept)
			route_keep(exporter, open, kept, count);
		was_written |= had;
		is_written |= kept != NULL;
	}
	if (is_written && !was_written)
		counts_of_source(exporter->options->source_counts, event->source)->backfilled +=
			count;
}

static void note_earlier(struct event_consumer *consumer, const struct event *event)
{
	EACH_ROUTE(open, CONTAINER_OF(consumer, struct backfilling, to_chains)->exporter)
		if (open->chain)
			chain_note_earlier(open->chain, event);
}

static void drain_to_backfill(struct backfilling *backfilling, struct timeline *timeline)
{
	struct exporter *exporter = backfilling->exporter;

	EACH_ROUTE(open, exporter) {
		struct chain_options replay = route_chain_options(exporter, open, false);

		open->replay_chain = chain_new(&replay);
		if (backfilling->is_second_drain && open->preview_chain)
			chain_use_preview(open->replay_chain, open->preview_chain);
	}
	exporter_note_error(exporter, timeline_drain(timeline, &backfilling->to_routes));
	EACH_ROUTE(open, exporter)
		chain_free(open->replay_chain);
}

/* A span of `current` may descend from a kept one only through a span of an earlier segment. */
void backfill_trees(struct exporter *exporter, struct timeline *current)
{
	const struct export_options *options = exporter->options;
	struct backfilling backfilling = { { note_earlier }, { backfill }, exporter, false };
	struct source_counts counted_before = { 0 };
	struct timeline *earlier = timeline_new(
		&(struct timeline_options){ .catalog = options->catalog,
					    .source_counts = &counted_before,
					    .memory_bytes = options->memory_bytes,
					    .frame_mapper = timeline_frame_mapper(current),
					    .scratch_dir = options->scratch_dir });

	exporter_note_error(exporter,
			    options->past->load(options->past, &exporter->look_backs, earlier));
	exporter_note_error(exporter, timeline_close(earlier));
	timeline_set_depth_first(earlier);
	if (exporter->look_backs.traces.count)
		exporter_note_error(exporter, timeline_drain(earlier, &backfilling.to_chains));

	bool has_current = false;

	EACH_ROUTE(open, exporter)
		has_current |= open->chain && chain_join_spans(open->chain);
	drain_to_backfill(&backfilling, earlier);
	timeline_free(earlier);
	source_counts_free(&counted_before);
	backfilling.is_second_drain = true;
	if (has_current)
		drain_to_backfill(&backfilling, current);
}
