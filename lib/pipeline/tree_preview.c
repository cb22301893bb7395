#include "lib/pipeline/tree_preview.h"

#include "lib/model/pause.h"

struct previewing {
	struct event_consumer consumer;
	const struct exporter *exporter;
};

static bool may_have_spans(const struct track_table *track_table)
{
	for (size_t i = 0; i < track_table->process_capacity; i++)
		if (track_table->processes[i].has_trace_ids)
			return true;
	return track_table->trace_starts.count;
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	const struct exporter *exporter =
		CONTAINER_OF(consumer, struct previewing, consumer)->exporter;
	struct event_filter *filter = exporter->options->event_filter;

	if (event->kind == EVENT_SAMPLE || (filter && !filter->passes(filter, event)))
		return;
	EACH_ROUTE(open, exporter)
		if (open->preview_chain)
			chain_apply(open->preview_chain, event);
}

void preview_trees(struct exporter *exporter, struct timeline *timeline)
{
	struct previewing previewing = { { put }, exporter };
	bool is_needed = false;

	if (!exporter->tree_rule_count || !catalog_may_have_pauses(exporter->options->catalog) ||
	    !may_have_spans(exporter->track_table))
		return;
	EACH_ROUTE(open, exporter) {
		if (!open->chain || !chain_has_rule(open->chain, RULE_KEEP_TREE))
			continue;

		struct chain_options options = route_chain_options(exporter, open, false);

		open->preview_chain = chain_new(&options);
		chain_use_preview(open->chain, open->preview_chain);
		is_needed = true;
	}
	if (is_needed)
		exporter_note_error(exporter, timeline_drain(timeline, &previewing.consumer));
}
