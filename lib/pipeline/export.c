#include "lib/pipeline/export.h"

#include "lib/base/alloc.h"
#include "lib/pipeline/trace_keeping.h"
#include "lib/pipeline/tree_backfill.h"
#include "lib/pipeline/tree_preview.h"

#define MIN_PAGE_BYTES (256 * KiB)

static COLD void keep_bare_end(const struct exporter *exporter, struct open_route *open,
			       const struct event *piece)
{
	struct event_extras extras = event_extras(piece);
	struct buffer bare = { 0 };

	event_append(&bare, piece, STR(""), &extras)->count = 0;
	route_keep(exporter, open, (const struct event *)bare.data, 0);
	buffer_free(&bare);
}

/* Fast path for a single route that keeps every event. */
static void put_without_rules(struct event_consumer *consumer, const struct event *event)
{
	struct exporter *exporter = CONTAINER_OF(consumer, struct exporter, to_routes);
	unsigned count = received_count(event);

	counts_of_source(exporter->options->source_counts, event->source)->written += count;
	route_keep(exporter, exporter->routes, event, count);
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct exporter *exporter = CONTAINER_OF(consumer, struct exporter, to_routes);
	unsigned count = received_count(event), kept_routes = 0, late_routes = 0;
	uint32_t source = event->source;

	if (unlikely(exporter->options->event_filter) &&
	    !exporter->options->event_filter->passes(exporter->options->event_filter, event))
		return;
	EACH_ROUTE(open, exporter) {
		if (!open->chain && !open->route->watcher && event_is_idle_piece(event))
			continue;

		const struct event *kept = open->chain ? chain_apply(open->chain, event) : event;

		if (kept && unlikely(open->route->watcher)) {
			open->route->watcher->put(open->route->watcher, kept);
		} else if (kept) {
			route_keep(exporter, open, kept, count);
			kept_routes++;
			late_routes += open->chain && open->chain->made_whole;
		} else if (unlikely(open->chain->left_open) && open->route->needs_ends) {
			keep_bare_end(exporter, open, event);
		}
	}

	struct counts *counts = counts_of_source(exporter->options->source_counts, source);

	*(kept_routes ? &counts->written : &counts->reasons[REASON_RULE]) += count;
	/* The slice's begin was counted as dropped in an earlier segment, but is now written. */
	counts->backfilled += kept_routes && late_routes == kept_routes;
}

static size_t page_bytes_per_file(const struct export_route *routes, size_t route_count,
				  uint64_t memory_bytes)
{
	size_t files = 0;

	for (size_t i = 0; i < route_count; i++)
		files += routes[i].file_count;

	size_t share_bytes = memory_bytes / MAX(files, 1), bytes = HUGE_PAGE_BYTES;

	/* Halve, so that the buffers together fill whole huge pages. */
	while (bytes > MIN_PAGE_BYTES && bytes > share_bytes)
		bytes /= 2;
	return bytes;
}

int export_timeline(struct timeline *timeline, struct export_route *routes, size_t route_count,
		    const struct export_options *options)
{
	struct exporter exporter = { .to_routes = { put },
				     .span_keys =
					     span_keys_of(timeline_track_table(timeline)->catalog),
				     .options = options,
				     .track_table = timeline_track_table(timeline),
				     .routes =
					     must_alloc(route_count * sizeof(struct open_route)) };

	exporter.routes_end = exporter.routes + route_count;
	/* For a small file, zeroing a huge page would cost more than the rest of the export. */
	exporter.page_bytes = page_bytes_per_file(
		routes, route_count, MIN(options->memory_bytes, timeline_bytes(timeline)));
	for (size_t i = 0; i < route_count; i++)
		exporter.tree_rule_count +=
			rules_count_trees(options->rules) + rules_count_trees(routes[i].rules);
	for (size_t i = 0; i < route_count; i++)
		exporter.routes[i].route = &routes[i];
	decide_for_routes(&exporter, timeline);
	EACH_ROUTE(open, &exporter)
		route_open(&exporter, open);
	if (route_count == 1 && !exporter.routes->chain && !routes->watcher &&
	    !options->event_filter && !exporter.track_table->has_silent_pieces)
		exporter.to_routes.put = put_without_rules;
	EACH_ROUTE(open, &exporter)
		if (open->chain || open->route->watcher)
			timeline_set_depth_first(timeline);
	preview_trees(&exporter, timeline);
	exporter_note_error(&exporter, timeline_drain(timeline, &exporter.to_routes));

	bool may_drain_again = false;

	EACH_ROUTE(open, &exporter)
		may_drain_again |= open->chain && chain_end_segment(open->chain);
	if (!may_drain_again)
		timeline_shrink(timeline);
	EACH_ROUTE(open, &exporter)
		if (!open->gathers)
			route_end_writing(&exporter, open);
	EACH_ROUTE(open, &exporter)
		if (open->has_new_traces && !exporter.error)
			backfill_new_traces(&exporter, open, timeline_frame_mapper(timeline));
	EACH_ROUTE(open, &exporter)
		if (open->chain)
			look_backs_add(&exporter.look_backs, open->chain);
	if (exporter.look_backs.count && !exporter.error)
		backfill_trees(&exporter, timeline);
	if (may_drain_again)
		timeline_shrink(timeline);
	EACH_ROUTE(open, &exporter)
		if (open->gathers)
			route_write_gathered(&exporter, open);
	EACH_ROUTE(open, &exporter)
		exporter_note_error(&exporter, decisions_free(&open->decisions));
	EACH_ROUTE(open, &exporter)
		route_close(&exporter, open);
	look_backs_free(&exporter.look_backs);
	free(exporter.routes);
	return exporter.error;
}
