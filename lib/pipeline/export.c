#define MIN_PAGE_BYTES (256 * KiB)

/* Most routes write as the timeline is drained. One whose rules may reach back gathers what it
 * keeps in a sorter instead, has the earlier events added to that, and writes last. */
#include "lib/pipeline/export.h"

#include "lib/base/alloc.h"
#include "lib/model/args.h"
#include "lib/timeline/order.h"

struct open_route {
	struct export_route *route;
	struct chain *chain;
	struct chain *as_before; /* while looking back: tells what the route has written already */
	struct file_set files;
	bool gathers, has_content;
	struct sorter gathered;
};

struct export
{
	struct event_consumer to_routes, to_rescue;
	const struct export_options *options;
	struct roster *roster;
	struct open_route *routes, *routes_end;
	struct reach *reaches; /* by process */
	size_t reach_count, page_bytes;
	int error;
};

#define EACH_ROUTE(open, export) \
	for (struct open_route * (open) = (export)->routes; (open) < (export)->routes_end; (open)++)

static void note_error(struct export *export, int err)
{
	export->error = export->error ? export->error : err;
}

static struct chain *new_chain(const struct export *export, const struct open_route *open,
			       bool counted)
{
	return chain_new(&(struct chain_options){
		.catalog = export->options->catalog,
		.roster = export->roster,
		.rules = { export->options->rules, open->route->rules },
		.counts = { counted && open == export->routes ? export->options->rule_counts : NULL,
			    counted ? open->route->rule_counts : NULL },
		.has_neighbours = export->options->past,
		.saved = open->route->saved,
	});
}

static size_t memory_per_route(const struct export *export)
{
	return export->options->memory_bytes / (size_t)(export->routes_end - export->routes);
}

static void open_files(struct export *export, struct open_route *open)
{
	file_set_open(&open->files,
		      (struct layout_options){
			      .roster = export->roster,
			      .memory_bytes = memory_per_route(export),
			      .tally = open == export->routes ? export->options->tally : NULL,
			      .scratch_dir = export->options->scratch_dir });
}

static void open_route(struct export *export, struct open_route *open, struct export_route *route)
{
	open->route = route;
	open->chain = new_chain(export, open, true);
	open->files = (struct file_set){ .files = route->files,
					 .file_count = route->file_count,
					 .page_bytes = export->page_bytes,
					 .mode = export->options->mode,
					 .durable = export->options->durable };
	open->gathers = open->chain && chain_may_reach_back(open->chain);
	open->gathered = (struct sorter){ .key_of = order_of_tracks,
					  .key_context = export->roster,
					  .memory_bytes = memory_per_route(export),
					  .scratch_dir = export->options->scratch_dir };
	if (!open->gathers)
		open_files(export, open);
}

ALWAYS_INLINE unsigned received_count(const struct event *event)
{
	struct str points = event_flows(event);
	unsigned count = event->count;

	EACH_EVENT(point, points)
		count += point->count;
	return count;
}

/* Markers, and values repeated from an earlier file, do not make a file by themselves. */
ALWAYS_INLINE bool is_content(const struct event *event)
{
	return event->kind != EVENT_LOSS &&
	       !(event->kind == EVENT_COUNTER && event->flags & EVENT_CONTINUED);
}

/* Parents come first, and the sorter takes the later of two equal slices for the parent. */
static void gather(struct open_route *open, const struct event *event)
{
	uint32_t serial = (uint32_t)open->gathered.total;

	sorter_add(&open->gathered, event)->order =
		event->kind == EVENT_SLICE && event->dur_ns ? ~serial : serial;
}

ALWAYS_INLINE void keep(const struct export *export, struct open_route *open,
			const struct event *event, unsigned count)
{
	open->route->kept += count;
	if (export->options->write_empty)
		open->route->contents |= content_of(export->roster, event);
	if (unlikely(!open->has_content))
		open->has_content = is_content(event);
	if (open->files.layout)
		layout_put(open->files.layout, event);
	else if (open->gathers && open->route->file_count)
		gather(open, event);
}

static COLD void keep_bare_end(const struct export *export, struct open_route *open,
			       const struct event *piece)
{
	struct event_extras extras = event_extras(piece);
	struct buffer bare = { 0 };

	event_append(&bare, piece, STR(""), &extras)->count = 0;
	keep(export, open, (const struct event *)bare.data, 0);
	buffer_free(&bare);
}

/* For the usual case: one route, which takes everything. */
static void put_unruled(struct event_consumer *consumer, const struct event *event)
{
	struct export *export = CONTAINER_OF(consumer, struct export, to_routes);
	unsigned count = received_count(event);

	tally_of(export->options->tally, event->source)->written += count;
	keep(export, export->routes, event, count);
}

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct export *export = CONTAINER_OF(consumer, struct export, to_routes);
	unsigned count = received_count(event), takers = 0, late_takers = 0;
	uint32_t source = event->source;

	if (unlikely(export->options->sieve) &&
	    !export->options->sieve->passes(export->options->sieve, event))
		return;
	EACH_ROUTE(open, export) {
		const struct event *kept = open->chain ? chain_apply(open->chain, event) : event;

		if (kept && unlikely(open->route->watcher)) {
			open->route->watcher->put(open->route->watcher, kept);
		} else if (kept) {
			keep(export, open, kept, count);
			takers++;
			late_takers += open->chain && open->chain->made_whole;
		} else if (unlikely(open->chain->left_open) && open->route->needs_ends) {
			keep_bare_end(export, open, event);
		}
	}

	struct counts *counts = tally_of(export->options->tally, source);

	*(takers ? &counts->written : &counts->reasons[REASON_RULE]) += count;
	/* No output had taken its begin until now. */
	counts->rescued += takers && late_takers == takers;
}

static void rescue(struct event_consumer *consumer, const struct event *event)
{
	struct export *export = CONTAINER_OF(consumer, struct export, to_rescue);
	unsigned count = received_count(event);
	bool was_written = false, is_written = false;

	/* A begin whose end is not among these events is a piece in the present segment. */
	if (event->flags & EVENT_UNFINISHED)
		return;
	if (export->roster->thread_count <= event->thread)
		roster_catch_up(export->roster);
	EACH_ROUTE(open, export) {
		if (open->route->watcher)
			continue;

		bool had = !open->as_before || chain_apply(open->as_before, event);
		const struct event *kept = !had && open->chain->context.looking_back
						   ? chain_apply(open->chain, event)
						   : NULL;

		if (kept)
			keep(export, open, kept, count);
		was_written |= had;
		is_written |= kept != NULL;
	}
	if (is_written && !was_written)
		tally_of(export->options->tally, event->source)->rescued += count;
}

static bool join_reaches(struct export *export)
{
	bool any = false;

	EACH_ROUTE(open, export)
		if (open->chain)
			export->reach_count = catalog_count(open->chain->context.evaluation.catalog,
							    TABLE_PROCESSES);
	export->reaches = must_alloc(export->reach_count * sizeof(*export->reaches));
	EACH_ROUTE(open, export) {
		for (size_t i = 0; open->chain && i < MIN(open->chain->context.reach_capacity,
							  export->reach_count);
		     i++) {
			struct reach reach = open->chain->context.reaches[i];

			if (reach.any) {
				reach_extend(&export->reaches[i], reach.start_ns, reach.end_ns);
				open->chain->context.looking_back = any = true;
			}
		}
	}
	return any;
}

static void look_back(struct export *export)
{
	const struct export_options *options = export->options;
	struct tally counted_before = { 0 };
	struct timeline *earlier =
		timeline_new(&(struct timeline_options){ .catalog = options->catalog,
							 .tally = &counted_before,
							 .memory_bytes = options->memory_bytes,
							 .scratch_dir = options->scratch_dir });

	note_error(export, options->past->load(options->past, export->reaches, export->reach_count,
					       earlier));
	note_error(export, timeline_close(earlier));
	EACH_ROUTE(open, export)
		open->as_before = new_chain(export, open, false);
	note_error(export, timeline_drain(earlier, &export->to_rescue));
	EACH_ROUTE(open, export)
		chain_free(open->as_before);
	timeline_free(earlier);
	tally_free(&counted_before);
}

/* The time axis, and the threads that a file describes, must take in what came from before. */
static void settle_roster_for(struct export *export, struct sorter *gathered)
{
	roster_catch_up(export->roster);
	sorter_rewind(gathered);
	for (const struct event *event; (event = sorter_next(gathered));) {
		struct roster_process *process = roster_process_of(export->roster, event->thread);

		if (event->kind != EVENT_LOSS) {
			process->first_ns = MIN(process->first_ns, event->ts_ns);
			export->roster->threads[event->thread].present = true;
		}
	}
	roster_settle(export->roster);
}

/* A slice that began before what the spool still holds may lack children. */
static const struct event *marked_if_incomplete(struct export *export, const struct event *event,
						struct buffer *copy)
{
	struct catalog *catalog = export->options->catalog;
	uint32_t process = catalog_process_of(catalog, event->thread);
	struct buffer args = { 0 };

	if (event->kind != EVENT_SLICE || process >= export->reach_count ||
	    !export->reaches[process].any || event->ts_ns > export->reaches[process].end_ns)
		return event;

	struct event_extras extras = event_extras(event);

	buffer_append_str(&args, event_args(event));
	arg_append(&args, (struct arg){ .type = ARG_OBJECT,
					.key = catalog_add_own_text(catalog, STR("traced")) });
	arg_append(&args, (struct arg){ .type = ARG_TRUE,
					.key = catalog_add_own_text(catalog, STR("incomplete")) });
	arg_append(&args, (struct arg){ .type = ARG_END });
	copy->len = 0;
	event_append(copy, event, buffer_str(&args), &extras);
	buffer_free(&args);
	tally_of(export->options->tally, event->source)->reasons[REASON_TREE_INCOMPLETE]++;
	return event_set_flows(copy, event_flows(event));
}

static void write_gathered(struct export *export, struct open_route *open)
{
	struct buffer copy = { 0 };

	settle_roster_for(export, &open->gathered);
	open_files(export, open);
	sorter_rewind(&open->gathered);
	for (const struct event *event;
	     open->files.layout && (event = sorter_next(&open->gathered));)
		layout_put(open->files.layout, open->chain->context.looking_back
						       ? marked_if_incomplete(export, event, &copy)
						       : event);
	note_error(export, sorter_free(&open->gathered));
	note_error(export, file_set_complete(&open->files));
	buffer_free(&copy);
}

static void close_route(struct export *export, struct open_route *open)
{
	struct export_route *route = open->route;

	route->written =
		file_set_close(&open->files, !export->error && (open->has_content ||
								export->options->write_empty));
	route->error = open->files.error;
	route->failed_file = open->files.failed_file;
	if (!open->chain)
		return;

	struct counts *notes =
		tally_of(export->options->tally,
			 catalog_add_own_text(export->options->catalog, STR("(rules)")));

	notes->reasons[REASON_PATTERN_GAVE_UP] += open->chain->context.evaluation.patterns_given_up;
	notes->reasons[REASON_TREE_INCOMPLETE] += open->chain->context.trees_cut;
	if (export->options->past)
		chain_save(open->chain, &route->to_save);
	chain_free(open->chain);
}

static size_t page_bytes_per_file(const struct export_route *routes, size_t route_count,
				  const struct export_options *options)
{
	size_t files = 0;

	for (size_t i = 0; i < route_count; i++)
		files += routes[i].file_count;
	return MAX(MIN(pages_round_down(options->memory_bytes / 3 * 4 / MAX(files, 1)),
		       HUGE_PAGE_BYTES),
		   MIN_PAGE_BYTES);
}

int export_timeline(struct timeline *timeline, struct export_route *routes, size_t route_count,
		    const struct export_options *options)
{
	struct export export = { .to_routes = { put },
				 .to_rescue = { rescue },
				 .options = options,
				 .roster = timeline_roster(timeline),
				 .routes = must_alloc(route_count * sizeof(struct open_route)) };

	export.routes_end = export.routes + route_count;
	export.page_bytes = page_bytes_per_file(routes, route_count, options);
	for (size_t i = 0; i < route_count; i++)
		open_route(&export, &export.routes[i], &routes[i]);
	if (route_count == 1 && !export.routes->chain && !routes->watcher && !options->sieve)
		export.to_routes.put = put_unruled;
	note_error(&export, timeline_drain(timeline, &export.to_routes));
	timeline_shrink(timeline);
	EACH_ROUTE(open, &export)
		if (!open->gathers)
			note_error(&export, file_set_complete(&open->files));
	if (join_reaches(&export) && !export.error)
		look_back(&export);
	EACH_ROUTE(open, &export)
		if (open->gathers)
			write_gathered(&export, open);
	EACH_ROUTE(open, &export)
		close_route(&export, open);
	free(export.reaches);
	free(export.routes);
	return export.error;
}
