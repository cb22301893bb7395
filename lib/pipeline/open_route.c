#include "lib/pipeline/open_route.h"

#include "lib/timeline/order.h"

struct chain_options route_chain_options(const struct exporter *exporter, struct open_route *open,
					 bool counted)
{
	return (struct chain_options){
		.catalog = exporter->options->catalog,
		.track_table = exporter->track_table,
		.rules = { exporter->options->rules, open->route->rules },
		.counts = { counted && open == exporter->routes ? exporter->options->rule_counts
								: NULL,
			    counted ? open->route->rule_counts : NULL },
		.decisions = &open->decisions,
		.has_neighbours = exporter->options->past,
		.tree_rule_count = exporter->tree_rule_count,
		.is_replay = !counted,
		.is_watched = open->route->watcher,
		.saved = open->route->saved,
	};
}

static size_t memory_per_route(const struct exporter *exporter)
{
	return exporter->options->memory_bytes / (size_t)(exporter->routes_end - exporter->routes);
}

static void begin_writing(struct exporter *exporter, struct open_route *open)
{
	if ((open->sink = open->route->sink))
		open->sink->begin(open->sink, exporter->track_table);
	file_set_open(
		&open->files,
		(struct layout_options){ .track_table = exporter->track_table,
					 .memory_bytes = memory_per_route(exporter),
					 .source_counts = open == exporter->routes
								  ? exporter->options->source_counts
								  : NULL,
					 .scratch_dir = exporter->options->scratch_dir });
}

void route_end_writing(struct exporter *exporter, struct open_route *open)
{
	exporter_note_error(exporter, file_set_complete(&open->files));

	int err = open->sink ? open->sink->end(open->sink) : 0;

	open->sink_error = open->sink_error ? open->sink_error : err;
	open->sink = NULL;
}

void route_open(struct exporter *exporter, struct open_route *open)
{
	const struct export_route *route = open->route;
	struct chain_options rules = route_chain_options(exporter, open, true);

	open->chain = chain_new(&rules);
	open->files = (struct file_set){ .files = route->files,
					 .file_count = route->file_count,
					 .page_bytes = exporter->page_bytes,
					 .mode = exporter->options->mode,
					 .durable = exporter->options->durable };
	open->gathers = open->has_new_traces || (open->chain && chain_may_look_back(open->chain));
	open->gathered = (struct sorter){ .key_of = order_of_tracks,
					  .key_context = exporter->track_table,
					  .memory_bytes = memory_per_route(exporter),
					  .scratch_dir = exporter->options->scratch_dir };
	if (!open->gathers)
		begin_writing(exporter, open);
}

/* Parents arrive first, but of two equal slices the sorter treats the later as the parent. So the
 * serial number of a slice is inverted. */
void route_gather(struct open_route *open, const struct event *event)
{
	uint32_t serial = (uint32_t)open->gathered.total;

	sorter_add_in_order(&open->gathered, event,
			    event->kind == EVENT_SLICE && event->dur_ns && !event_is_in_trace(event)
				    ? ~serial
				    : serial);
}

/* Whether a live pass has given the route's sink this event already. */
bool route_has_sent(const struct exporter *exporter, struct open_route *open,
		    const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (!span ||
	    (open->decisions.all_rules && !decisions_of(&open->decisions, span->trace_id).is_sent))
		return false;
	if (exporter->backfilled)
		return true;
	if (event->kind == EVENT_SAMPLE)
		return open->route->live->has_samples && sample_is_complete(event);
	/* A piece that the rules have extended only looks as if it was sent whole. */
	return !(open->chain && open->chain->made_whole) &&
	       event_has_own_ids(exporter->options->catalog, exporter->span_keys, event);
}

/* A live step has no flow points, so a collector binds them to the slice itself. */
void route_keep_points(const struct exporter *exporter, struct open_route *open,
		       const struct event *sent)
{
	struct str points =
		open->route->is_in_fleet && !exporter->backfilled ? event_flows(sent) : STR("");

	EACH_EVENT(point, points) {
		open->has_content = true;
		if (!route_write(open, point))
			route_gather(open, point);
	}
}

/* Extends the time axis and the list of threads to cover the events of earlier segments. */
static void extend_track_table(struct exporter *exporter, struct sorter *gathered)
{
	track_table_grow(exporter->track_table);
	sorter_rewind(gathered);
	for (const struct event *event; (event = sorter_next(gathered));) {
		struct process_info *process =
			process_info_of(exporter->track_table, event->thread);

		if (event->kind != EVENT_LOSS) {
			process->first_ns = process->timed ? MIN(process->first_ns, event->ts_ns)
							   : event->ts_ns;
			process->last_ns = process->timed
						   ? MAX(process->last_ns, event_end_ns(event))
						   : event_end_ns(event);
			process->timed = process->present = true;
			exporter->track_table->threads[event->thread].present = true;
		}
		if (event->kind == EVENT_SAMPLE)
			exporter->track_table->threads[event->thread].kinds |= 1 << EVENT_SAMPLE;
	}
	track_table_finalize(exporter->track_table);
}

/* Flags a slice that began before the oldest spooled event, since it may lack children. */
static const struct event *marked_if_incomplete(struct exporter *exporter,
						const struct event *event, struct buffer *copy)
{
	struct catalog *catalog = exporter->options->catalog;

	if (!look_backs_fall_short(&exporter->look_backs, catalog, event))
		return event;
	copy->len = 0;
	counts_of_source(exporter->options->source_counts, event->source)
		->reasons[REASON_TREE_INCOMPLETE]++;
	return step_mark_incomplete(catalog, event, copy);
}

void route_write_gathered(struct exporter *exporter, struct open_route *open)
{
	struct buffer copy = { 0 };

	extend_track_table(exporter, &open->gathered);
	begin_writing(exporter, open);
	sorter_rewind(&open->gathered);
	for (const struct event *event; (event = sorter_next(&open->gathered));)
		route_write(open, open->chain->context.looking_back
					  ? marked_if_incomplete(exporter, event, &copy)
					  : event);
	exporter_note_error(exporter, sorter_free(&open->gathered));
	route_end_writing(exporter, open);
	buffer_free(&copy);
}

void route_close(struct exporter *exporter, struct open_route *open)
{
	struct export_route *route = open->route;
	bool is_wanted = !exporter->error && (open->has_content || exporter->options->write_empty);

	route->written = file_set_close(&open->files, is_wanted) ||
			 (route->sink && is_wanted && !open->sink_error);
	route->error = open->sink_error ? open->sink_error : open->files.error;
	route->failed_file = open->files.failed_file;
	if (!open->chain)
		return;

	struct counts *notes =
		counts_of_source(exporter->options->source_counts,
				 catalog_add_own_text(exporter->options->catalog, STR("(rules)")));

	notes->reasons[REASON_PATTERN_GAVE_UP] += open->chain->context.evaluation.patterns_given_up;
	notes->reasons[REASON_TREE_INCOMPLETE] += open->chain->context.trees_cut;
	if (exporter->options->past)
		chain_save(open->chain, &route->to_save);
	chain_free(open->chain);
	chain_free(open->preview_chain);
}
