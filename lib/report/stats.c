#include "lib/report/stats.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/model/heap_profile.h"
#include "lib/write/services.h"

/* Far above any viewer's limit, because a slice moved to another lane would not be subtracted from
 * its parent's self time. */
#define MAX_DEPTH 65536

struct aggregator {
	struct writer writer;
	struct stats *stats;
	const struct track_table *track_table;
	struct stats_namer *namer;
	struct services services;
	uint32_t *span_of_name; /* an index + 1, by 2 * name + is_async */
	struct map span_of_key; /* the same for spans, whose key includes the service */
	size_t name_capacity, span_capacity, open_capacity;
	bool has_error_key; /* the catalog has the name of the arg that marks an error */
	bool *is_thread_seen, *is_process_seen;
	enum lane_kind lane;
	enum sample_type sample_type; /* of the lane */
	struct live_heap live_heap;
	unsigned depth;
	uint32_t *open;
};

static struct aggregator *aggregator_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct aggregator, writer);
}

ALWAYS_INLINE void note_event(struct aggregator *aggregator, const struct event *event)
{
	struct stats *stats = aggregator->stats;

	if (unlikely(!aggregator->is_thread_seen[event->thread])) {
		bool *is_process_seen = &aggregator->is_process_seen[catalog_process_of(
			aggregator->track_table->catalog, event->thread)];

		if (!stats->threads)
			stats->start_ns = stats->end_ns = event->ts_ns;
		/* Heap samples come last, and are of a thread that has been counted. */
		stats->threads += !*is_process_seen ||
				  !event_is_heap_sample(aggregator->track_table->catalog, event);
		stats->processes += !*is_process_seen;
		aggregator->is_thread_seen[event->thread] = *is_process_seen = true;
	}
	stats->start_ns = MIN(stats->start_ns, event->ts_ns);
	stats->end_ns = MAX(stats->end_ns, event_end_ns(event));
}

static uint32_t add_row(struct aggregator *aggregator, uint32_t name, bool is_async,
			uint32_t service)
{
	struct stats *stats = aggregator->stats;

	ARRAY_RESERVE(stats->spans, aggregator->span_capacity, stats->span_count + 1);
	stats->spans[stats->span_count++] = (struct span_stats){
		.name = name, .service = service, .is_async = is_async, .worst_ns = -1
	};
	return (uint32_t)stats->span_count;
}

static uint32_t row_of(struct aggregator *aggregator, const struct event *slice, uint32_t service)
{
	uint32_t name =
		aggregator->namer
			? aggregator->namer->name_of(aggregator->namer,
						     aggregator->track_table->catalog, slice)
			: slice->name;
	uint64_t key = 2 * (uint64_t)name + event_is_async(slice);

	if (service) {
		key |= (uint64_t)service << 33;

		uint32_t row = (uint32_t)map_get(&aggregator->span_of_key, key);

		if (!row)
			map_set(&aggregator->span_of_key, key,
				row = add_row(aggregator, name, event_is_async(slice), service));
		return row - 1;
	}
	ARRAY_RESERVE(aggregator->span_of_name, aggregator->name_capacity, key + 1);
	if (!aggregator->span_of_name[key])
		aggregator->span_of_name[key] = add_row(aggregator, name, event_is_async(slice), 0);
	return aggregator->span_of_name[key] - 1;
}

/* Counts the slice, and leaves it open. */
ALWAYS_INLINE void push_slice(struct aggregator *aggregator, const struct event *slice,
			      uint32_t service, int64_t self_ns)
{
	struct stats *stats = aggregator->stats;
	uint32_t index = row_of(aggregator, slice, service);
	struct span_stats *span = &stats->spans[index];
	double deviation = (double)slice->dur_ns - span->mean_ns;

	note_event(aggregator, slice);
	stats->slices++;
	span->count++;
	span->is_root |= !aggregator->depth;
	span->unfinished += (slice->flags & EVENT_UNFINISHED) != 0;
	if (aggregator->has_error_key || slice->flags & EVENT_HAS_FIELDS)
		span->errors += event_is_error(aggregator->track_table->catalog, slice);
	span->mean_ns += deviation / (double)span->count;
	span->squared_deviations += deviation * ((double)slice->dur_ns - span->mean_ns);
	span->self_ns = saturating_sum(span->self_ns, self_ns);
	if (!span->open_count++)
		span->total_ns = saturating_sum(span->total_ns, slice->dur_ns);
	if (slice->dur_ns > span->worst_ns) {
		span->worst_ns = slice->dur_ns;
		span->worst_at_ns = slice->ts_ns;
		span->worst_source = slice->source;
	}
	durations_add(&stats->durations, index, slice->dur_ns);
	ARRAY_RESERVE(aggregator->open, aggregator->open_capacity, aggregator->depth + 1ul);
	aggregator->open[aggregator->depth++] = index;
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	struct aggregator *aggregator = aggregator_of(writer);
	struct stats *stats = aggregator->stats;

	push_slice(aggregator, slice, 0, slice->dur_ns);
	if (aggregator->depth > 1) {
		struct span_stats *parent = &stats->spans[aggregator->open[aggregator->depth - 2]];

		parent->self_ns -= MIN(parent->self_ns, slice->dur_ns);
	} else if (aggregator->lane == LANE_THREAD) {
		stats->busy_ns = saturating_sum(stats->busy_ns, slice->dur_ns);
	}
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct aggregator *aggregator = aggregator_of(writer);

	(void)end_ns;
	aggregator->stats->spans[aggregator->open[--aggregator->depth]].open_count--;
}

static void add_sample(struct aggregator *aggregator, const struct event *sample)
{
	enum sample_type type = aggregator->sample_type;
	const struct catalog *catalog = aggregator->track_table->catalog;

	if (unlikely(type == SAMPLES_OF_LIVE_HEAP))
		live_heap_add(&aggregator->live_heap, catalog, sample);
	else
		function_table_add(&aggregator->stats->tables[type], type, catalog, sample);
}

static void add_point(struct writer *writer, const struct event *event)
{
	struct aggregator *aggregator = aggregator_of(writer);

	if (event->kind == EVENT_LOSS) {
		aggregator->stats->lost += (uint64_t)event->number;
		return;
	}
	note_event(aggregator, event);
	if (event->kind == EVENT_SAMPLE)
		add_sample(aggregator, event);
	else if (event->kind == EVENT_COUNTER)
		aggregator->stats->counter_values++;
	else
		aggregator->stats->instants++;
}

static void add_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct aggregator *aggregator = aggregator_of(writer);
	struct stats *stats = aggregator->stats;

	(void)rank;
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		if (node->is_instant) {
			add_point(writer, span_tree_event(tree, node));
			continue;
		}

		uint32_t service = service_of_span(&aggregator->services, tree, node);
		const struct event *event = span_tree_event(tree, node);

		while (aggregator->depth > node->depth)
			close_slice(writer, 0);
		push_slice(aggregator, event, 1 + service, node->self_ns);
		if (!node->depth)
			stats->traced_ns = saturating_sum(stats->traced_ns, event->dur_ns);
	}
	while (aggregator->depth)
		close_slice(writer, 0);
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct aggregator *aggregator = aggregator_of(writer);

	aggregator->lane = lane->kind;
	if (lane->kind == LANE_SAMPLES)
		aggregator->sample_type = sample_type_of(aggregator->track_table, lane->thread);
}

static void end_lane(struct writer *writer)
{
	struct aggregator *aggregator = aggregator_of(writer);

	if (aggregator->lane == LANE_SAMPLES && aggregator->sample_type == SAMPLES_OF_LIVE_HEAP)
		live_heap_end_thread(&aggregator->live_heap,
				     &aggregator->stats->tables[SAMPLES_OF_LIVE_HEAP]);
}

static int by_total(const void *a, const void *b)
{
	const struct span_stats *first = a, *second = b;

	return first->total_ns != second->total_ns ? DESCENDING(first->total_ns, second->total_ns)
						   : ASCENDING(first->name, second->name);
}

static void finish(struct writer *writer)
{
	struct aggregator *aggregator = aggregator_of(writer);
	struct stats *stats = aggregator->stats;

	durations_sort(&stats->durations);
	for (uint32_t i = 0; i < stats->span_count; i++) {
		struct span_stats *span = &stats->spans[i];

		span->series = i;
		span->median_ns = durations_percentile(&stats->durations, i, span->count, 50);
		span->p95_ns = durations_percentile(&stats->durations, i, span->count, 95);
		span->p99_ns = durations_percentile(&stats->durations, i, span->count, 99);
	}
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++)
		function_table_sort(&stats->tables[type]);
	if (stats->span_count)
		qsort(stats->spans, stats->span_count, sizeof(*stats->spans), by_total);
	stats->service_names = aggregator->services.names;
	aggregator->services.names = (struct interner){ 0 };
	services_free(&aggregator->services);
	map_free(&aggregator->span_of_key);
	live_heap_free(&aggregator->live_heap);
	free(aggregator->open);
	free(aggregator->span_of_name);
	free(aggregator->is_thread_seen);
	free(aggregator->is_process_seen);
	free(aggregator);
}

struct writer *stats_open_named(struct writer_context context, struct stats *stats,
				struct stats_namer *namer)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = add_point,
		.end_lane = end_lane,
		.trace = add_trace,
		.finish = finish,
	};
	struct aggregator *aggregator = must_alloc(sizeof(*aggregator));

	aggregator->writer.ops = &ops;
	aggregator->stats = stats;
	aggregator->namer = namer;
	aggregator->track_table = aggregator->services.track_table = context.track_table;
	aggregator->has_error_key = catalog_find_text(context.track_table->catalog, STR("error"));
	aggregator->is_thread_seen = must_alloc(context.track_table->thread_count);
	aggregator->is_process_seen =
		must_alloc(catalog_count(context.track_table->catalog, TABLE_PROCESSES));
	return &aggregator->writer;
}

static struct writer *stats_open(struct writer_context context)
{
	return stats_open_named(context, context.sink, NULL);
}

const struct output_format stats_format = { .name = "stats",
					    .open = stats_open,
					    .max_depth = MAX_DEPTH };

struct str stats_service_name(const struct stats *stats, const struct span_stats *span)
{
	return span->service ? interner_text(&stats->service_names, span->service - 1) : STR("");
}

enum sample_type stats_main_type(const struct stats *stats)
{
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++)
		if (stats->tables[type].samples)
			return type;
	return SAMPLES_OF_TIME;
}

void stats_free(struct stats *stats)
{
	interner_free(&stats->service_names);
	durations_free(&stats->durations);
	free(stats->spans);
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++)
		free(stats->tables[type].functions);
}
