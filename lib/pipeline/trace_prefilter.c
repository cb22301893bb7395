#include "lib/pipeline/trace_prefilter.h"

#include "lib/base/alloc.h"
#include "lib/model/span_args.h"
#include "lib/pipeline/announced_traces.h"
#include "lib/pipeline/segment_index.h"
#include "lib/scan/spool_scan.h"
#include "lib/spool/block_file.h"

struct trace_prefilter {
	struct scan of_checkpoint;
	struct kept_files *files;
	/* The segment's own, to which the rules add texts. So it is whole before they see any
	 * event. */
	struct catalog catalog;
	struct segment_outline outline;
	struct span_keys keys;
	struct track_table track_table;
	struct route_filter {
		struct decisions decisions;
		/* First a deciding chain. Then one that counts what the rules drop, or NULL if that
		 * is all in `dropped`. */
		struct chain *chain;
		uint64_t *dropped;
	} * routes;
	size_t route_count;
	uint64_t droppable_count, uncounted;
	struct trace_id last_id;
	bool is_last_wanted;
	struct buffer passed;
};

#define EACH_ROUTE_FILTER(route, prefilter)                       \
	for (struct route_filter * (route) = (prefilter)->routes; \
	     (route) < (prefilter)->routes + (prefilter)->route_count; (route)++)

/* Whether the timeline will leave its span context as it is. */
ALWAYS_INLINE bool is_droppable(const struct event *event, const struct span_context *span)
{
	return span &&
	       !(span->flags &
		 ~(unsigned)(SPAN_HAS_DETAILS | SPAN_OWN_EVENT | SPAN_SHORT_TRACE_ID)) &&
	       event_has_own_ids(NULL, (struct span_keys){ 0 }, event);
}

static void want_trace(struct trace_prefilter *prefilter, struct trace_id id)
{
	decisions_add(&prefilter->routes->decisions, trace_id_hash(id), 0,
		      (struct decision){ .matched = UINT16_MAX });
}

/* Unless it is a sample, only the timeline can tell whether such an event matches, so its trace may
 * be kept. */
static void note_other(struct trace_prefilter *prefilter, const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	struct span_args found;

	if (event->kind == EVENT_PROPERTY)
		track_table_set_property(&prefilter->track_table, event);
	else if (span && event->kind == EVENT_SAMPLE)
		EACH_ROUTE_FILTER(route, prefilter)
			chain_apply(route->chain, event);
	else if (span)
		want_trace(prefilter, span->trace_id);
	else if (prefilter->keys.trace && event->kind <= EVENT_END &&
		 span_args_read(&prefilter->catalog, prefilter->keys, event, &found) &&
		 (found.span.flags & (SPAN_TRACE_ID_IN_ARGS | SPAN_NAMED_TRACE)) ==
			 SPAN_TRACE_ID_IN_ARGS)
		want_trace(prefilter, found.span.trace_id);
}

static int note_carried(struct scan *scan, const struct scan_batch *batch)
{
	struct trace_prefilter *prefilter =
		CONTAINER_OF(scan, struct trace_prefilter, of_checkpoint);

	prefilter->keys = span_keys_of(&prefilter->catalog);
	track_table_grow(&prefilter->track_table);
	EACH_EVENT(event, batch->events)
		note_other(prefilter, event);
	return 0;
}

static void note_span(struct trace_prefilter *prefilter, const struct event *event,
		      struct span_context *span)
{
	prefilter->droppable_count++;
	present_traces_add(&prefilter->files->history.present, span->trace_id);
	EACH_ROUTE_FILTER(route, prefilter) {
		/* The tree may yet show it to be an entry. */
		if (!(span->otlp_flags & SPAN_OTLP_KNOWS_PARENT) && !span_is_entry(span)) {
			span->flags |= SPAN_PARENT_ELSEWHERE;
			chain_apply(route->chain, event);
			span->flags &= (uint16_t)~SPAN_PARENT_ELSEWHERE;
		}
		chain_apply(route->chain, event);
	}
}

/* Returns whether any span may be dropped. The same reading makes the index, which the next pass
 * would otherwise read the segment for. If it stops early, so will the segment's loading. */
static bool read_catalog(struct trace_prefilter *prefilter)
{
	const struct kept_files *files = prefilter->files;

	return !segment_index_build(files->state_dir, files->segment, &prefilter->catalog,
				    &prefilter->outline) &&
	       prefilter->outline.has_stored_spans;
}

/* With so many traces wanted, looking each up on disk would cost more than sorting saves. */
static bool wants_too_many(const struct trace_prefilter *prefilter)
{
	bool has_spilled = false;

	EACH_ROUTE_FILTER(route, prefilter)
		has_spilled |= route->decisions.overflow.table_count != 0;
	return has_spilled;
}

static int read_events(struct trace_prefilter *prefilter)
{
	const struct kept_files *files = prefilter->files;
	struct block_file file;
	struct block block;

	block_file_adopt(&file, store_open(files->state_dir, files->segment, STORE_SEGMENT), NULL);
	while (file.offset < prefilter->outline.whole_bytes && !wants_too_many(prefilter) &&
	       block_file_next(&file, &block)) {
		EACH_EVENT(event, block.events) {
			const struct span_context *span = span_context_of(event);

			if (is_droppable(event, span))
				note_span(prefilter, event, (struct span_context *)span);
			else
				note_other(prefilter, event);
		}
	}
	return block_file_close(&file);
}

static struct chain_options chain_options_of(struct trace_prefilter *prefilter, size_t index,
					     const struct export_route *route,
					     const struct export_options *options)
{
	return (struct chain_options){
		.catalog = &prefilter->catalog,
		.track_table = &prefilter->track_table,
		.rules = { options->rules, route->rules },
		.counts = { index ? NULL : options->rule_counts, route->rule_counts },
		.decisions = &prefilter->routes[index].decisions,
	};
}

static void start_counting(struct trace_prefilter *prefilter, struct route_filter *route,
			   const struct chain_options *options)
{
	size_t part = !options->rules[0] || !options->rules[0]->count;

	chain_free(route->chain);
	route->chain =
		options->rules[part]->items[0].kind == RULE_KEEP_TRACE ? NULL : chain_new(options);
	route->dropped =
		options->counts[part] ? &options->counts[part]->dropped : &prefilter->uncounted;
}

/* A tree rule would miss the spans that it needs to see. */
static bool suits(const struct export_route *routes, size_t route_count, const struct rules *common)
{
	for (size_t i = 0; i < route_count; i++)
		if (rules_count_trees(common) || rules_count_trees(routes[i].rules) ||
		    !rules_count_keep_traces(common, routes[i].rules))
			return false;
	return route_count;
}

/* Returns whether there is anything to gain. */
static bool find_wanted(struct trace_prefilter *prefilter, const struct export_route *routes,
			const struct export_options *options)
{
	struct kept_files *files = prefilter->files;
	uint64_t checkpoint = store_checkpoint_for(files->state_dir, files->segment);
	int err = checkpoint ? scan_checkpoint(&prefilter->of_checkpoint,
					       &(struct spool_source){ .dir = files->state_dir },
					       checkpoint)
			     : 0;

	prefilter->keys = span_keys_of(&prefilter->catalog);
	track_table_grow(&prefilter->track_table);
	for (size_t i = 0; i < prefilter->route_count; i++)
		prefilter->routes[i].chain =
			chain_new_deciding(chain_options_of(prefilter, i, &routes[i], options));
	if (!err)
		err = read_events(prefilter);
	if (err || wants_too_many(prefilter))
		return false;
	for (size_t i = 0; i < prefilter->route_count; i++) {
		struct chain_options counting = chain_options_of(prefilter, i, &routes[i], options);

		kept_files_read_decisions(
			files, route_decision_key(&routes[i]), decisions_recall,
			&(struct recalling){ counting.decisions, &files->history.present, false });
		if (routes[i].is_in_fleet)
			announced_traces_recall(&(struct announced_traces){
				files->state_dir, files->segment, UINT64_MAX, UINT64_MAX,
				counting.decisions, &files->history.present, false, NULL });
		start_counting(prefilter, &prefilter->routes[i], &counting);
	}
	return prefilter->droppable_count;
}

struct trace_prefilter *trace_prefilter_new(struct kept_files *files,
					    const struct export_route *routes, size_t route_count,
					    const struct export_options *options)
{
	if (!suits(routes, route_count, options->rules))
		return NULL;

	struct trace_prefilter *prefilter = must_alloc(sizeof(*prefilter));

	catalog_init(&prefilter->catalog);
	prefilter->files = files;
	prefilter->of_checkpoint =
		(struct scan){ .catalog = &prefilter->catalog, .put = note_carried };
	prefilter->track_table.catalog = &prefilter->catalog;
	prefilter->routes = must_alloc(route_count * sizeof(*prefilter->routes));
	prefilter->route_count = route_count;
	for (size_t i = 0; i < route_count; i++)
		decisions_init(&prefilter->routes[i].decisions,
			       rules_count_keep_traces(options->rules, routes[i].rules),
			       files->history.memory_bytes / route_count, files->state_dir);
	if (read_catalog(prefilter) && find_wanted(prefilter, routes, options))
		return prefilter;
	trace_prefilter_free(prefilter);
	return NULL;
}

ALWAYS_INLINE bool is_wanted(struct trace_prefilter *prefilter, struct trace_id id)
{
	if (!trace_id_equal(id, prefilter->last_id)) {
		uint64_t hash = trace_id_hash(id);

		prefilter->last_id = id;
		prefilter->is_last_wanted = false;
		EACH_ROUTE_FILTER(route, prefilter)
			prefilter->is_last_wanted |=
				decisions_of_hash(&route->decisions, hash).matched != 0;
	}
	return prefilter->is_last_wanted;
}

struct str trace_prefilter_apply(struct trace_prefilter *prefilter, struct str events,
				 struct source_counts *source_counts)
{
	buffer_reset(&prefilter->passed, MiB);
	EACH_EVENT(event, events) {
		const struct span_context *span = span_context_of(event);

		if (!is_droppable(event, span) || is_wanted(prefilter, span->trace_id)) {
			buffer_append(&prefilter->passed, event, event->size);
			continue;
		}
		counts_of_source(source_counts, event->source)->reasons[REASON_RULE] +=
			event->count;
		EACH_ROUTE_FILTER(route, prefilter) {
			if (route->chain)
				chain_apply(route->chain, event);
			else
				*route->dropped += event->kind == EVENT_SLICE;
		}
	}
	return buffer_str(&prefilter->passed);
}

int trace_prefilter_free(struct trace_prefilter *prefilter)
{
	int err = 0;

	if (!prefilter)
		return 0;
	EACH_ROUTE_FILTER(route, prefilter) {
		int route_err = decisions_free(&route->decisions);

		err = err ? err : route_err;
		chain_free(route->chain);
	}
	track_table_free(&prefilter->track_table);
	catalog_free(&prefilter->catalog);
	buffer_free(&prefilter->passed);
	free(prefilter->routes);
	free(prefilter);
	return err;
}
