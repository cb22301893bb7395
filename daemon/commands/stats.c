#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/commands/stats_every.h"
#include "daemon/query/summary.h"
#include "daemon/terminal/printing.h"
#include "daemon/terminal/wall_time.h"
#include "lib/base/units.h"

enum {
	JSON,
	EVERY,
	FILTER,
	TREE,
	KEEP_TRACE,
	TRACE,
	LAST,
	SINCE,
	UNTIL,
	SAMPLE_TYPE,
	SOURCE_MAPS,
	CONTROL,
	TOP
};

static const struct option_spec options[] = {
	[JSON] = { 0, "json", NULL, "print JSON, with every row, and times in ns" },
	[EVERY] = { 0, "every", "DURATION", "show request latency over time, in steps this long" },
	[FILTER] = { 0, "filter", "EXPR", "count only events that match, such as 'dur > 1ms'" },
	[TREE] = TREE_OPTION,
	[KEEP_TRACE] = KEEP_TRACE_OPTION,
	[TRACE] = TRACE_OPTION,
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[SAMPLE_TYPE] = SAMPLE_TYPE_OPTION,
	[SOURCE_MAPS] = SOURCE_MAPS_OPTION,
	[CONTROL] = CONTROL_OPTION,
	[TOP] = { 0, "top", "N", "how many rows each table shows (default: 20)" },
	{ 0 },
};

static struct quantity_text format_moment(const struct stats *stats, int64_t ns)
{
	return ns >= FIRST_WALL_TIME_NS ? wall_time_format(ns)
					: format_duration(ns - stats->start_ns);
}

static const struct {
	const char *name, *unit, *title;
} types[SAMPLE_TYPE_COUNT] = {
	[SAMPLES_OF_TIME] = { "time", "ns", "Time" },
	[SAMPLES_OF_COUNT] = { "count", "count", "Counts" },
	[SAMPLES_OF_BYTES] = { "bytes", "bytes", "Bytes" },
	[SAMPLES_OF_LIVE_HEAP] = { "live_heap", "bytes", "Live heap, as last profiled" },
	[SAMPLES_OF_ALLOCATIONS] = { "allocations", "bytes", "Allocated, with garbage" },
};

static struct quantity_text format_weight(enum sample_type type, int64_t amount)
{
	uint64_t count = (uint64_t)amount / NS_PER_WEIGHT;

	return type == SAMPLES_OF_TIME    ? format_duration(amount)
	       : type == SAMPLES_OF_COUNT ? format_count(count)
					  : format_size(count);
}

static uint64_t other_samples(const struct stats *stats)
{
	uint64_t count = 0;

	for (enum sample_type type = stats_main_type(stats) + 1; type < SAMPLE_TYPE_COUNT; type++)
		count += stats->tables[type].samples;
	return count;
}

static void print_count(const char *before, uint64_t count, const char *one, const char *many)
{
	printf("%s%s %s", before, format_count(count).text, count == 1 ? one : many);
}

static void print_overview(const struct stats *stats)
{
	enum sample_type type = stats_main_type(stats);

	if (stats->slices || type == SAMPLES_OF_TIME)
		printf("%s", format_duration(stats->end_ns - stats->start_ns).text);
	else
		printf("A weight of %s", format_weight(type, stats->tables[type].amount).text);
	if (stats->start_ns >= FIRST_WALL_TIME_NS)
		printf(" from %s", format_moment(stats, stats->start_ns).text);
	print_count(", on ", stats->threads, "thread", "threads");
	print_count(" of ", stats->processes, "process", "processes");
	print_count("\n", stats->slices, "slice", "slices");
	print_count(", ", stats->instants, "instant", "instants");
	print_count(", ", stats->counter_values, "counter value", "counter values");
	print_count(", ", stats->tables[type].samples + other_samples(stats), "sample", "samples");
	print_count("; ", stats->lost, "event lost\n", "events lost\n");
}

static void print_spans(const struct stats *stats, const struct catalog *catalog, size_t rows)
{
	printf("\n%11s %9s %9s %9s %9s %9s %9s  %s\n", "COUNT", "TOTAL", "SELF", "MEDIAN", "P95",
	       "P99", "WORST", "SLICE");
	for (const struct span_stats *span = stats->spans;
	     span < stats->spans + MIN(stats->span_count, rows); span++) {
		printf("%11s %9s %9s %9s %9s %9s %9s  ", format_count(span->count).text,
		       format_duration(span->total_ns).text, format_duration(span->self_ns).text,
		       format_duration(span->median_ns).text, format_duration(span->p95_ns).text,
		       format_duration(span->p99_ns).text, format_duration(span->worst_ns).text);
		print_span_row(stats, catalog, span);
	}
	print_rest(stats->span_count, rows);
}

static void print_worst(const struct stats *stats, const struct catalog *catalog, size_t rows)
{
	const struct span_stats *end = stats->spans + MIN(stats->span_count, rows);
	int moment_width = stats->end_ns >= FIRST_WALL_TIME_NS ? 23 : 9, file_width = 4;
	struct buffer file = { 0 };

	for (const struct span_stats *span = stats->spans; span < end; span++)
		file_width = MAX(file_width, (int)catalog_text(catalog, span->worst_source).len);
	printf("\n%11s %*s  %-*s  %s\n", "WORST", moment_width, "BEGAN AT", file_width, "FILE",
	       "SLICE");
	for (const struct span_stats *span = stats->spans; span < end; span++) {
		file.len = 0;
		utf8_append_printable(&file, catalog_text(catalog, span->worst_source));
		printf("%11s %*s  %-*.*s  ", format_duration(span->worst_ns).text, moment_width,
		       format_moment(stats, span->worst_at_ns).text, file_width,
		       STR_ARG(buffer_str(&file)));
		print_span_row(stats, catalog, span);
	}
	buffer_free(&file);
}

static int by_total(const void *a, const void *b)
{
	int64_t first = ((const struct function_stats *)a)->total,
		second = ((const struct function_stats *)b)->total;

	return DESCENDING(first, second);
}

static void print_functions(const struct function_table *table, enum sample_type type,
			    const struct catalog *catalog, size_t rows, const char *order)
{
	printf("\n%11s %6s %11s %6s  FUNCTION, BY %s\n", "SELF", "", "TOTAL", "", order);
	for (size_t i = 0; i < MIN(table->count, rows); i++) {
		const struct function_stats *function = &table->functions[i];
		struct frame frame = catalog_frame(catalog, function->frame);
		double percent = 100 / (double)table->amount;

		printf("%11s %5.1f%% %11s %5.1f%%  ", format_weight(type, function->self).text,
		       percent * (double)function->self, format_weight(type, function->total).text,
		       percent * (double)function->total);
		print_function_name(catalog_text(catalog, frame.name),
				    catalog_text(catalog, frame.file), frame.line);
	}
	print_rest(table->count, rows);
}

static void print_tables(struct stats *stats, const struct catalog *catalog, size_t rows)
{
	print_overview(stats);
	if (stats->span_count) {
		print_spans(stats, catalog, rows);
		print_worst(stats, catalog, rows);
	}
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++) {
		struct function_table *table = &stats->tables[type];

		if (!table->count)
			continue;
		if (other_samples(stats) || type >= SAMPLES_OF_LIVE_HEAP)
			printf("\n%s: %s\n", types[type].title,
			       format_weight(type, table->amount).text);
		print_functions(table, type, catalog, rows, "SELF");
		qsort(table->functions, table->count, sizeof(*table->functions), by_total);
		print_functions(table, type, catalog, rows, "TOTAL");
	}
}

static void put_number(struct json_object *object, const char *key, int64_t number)
{
	json_put(object, key, json_object_new_int64(number));
}

static void put_weight(struct json_object *object, const char *key, enum sample_type type,
		       int64_t amount)
{
	if (type != SAMPLES_OF_TIME && amount % NS_PER_WEIGHT)
		json_put(object, key, json_object_new_double((double)amount / NS_PER_WEIGHT));
	else
		put_number(object, key, type != SAMPLES_OF_TIME ? amount / NS_PER_WEIGHT : amount);
}

static void put_span(struct json_object *row, const struct stats *stats,
		     const struct span_stats *span, const struct catalog *catalog)
{
	json_put_text(row, "name", catalog_text(catalog, span->name));
	if (span->service)
		json_put_text(row, "service", stats_service_name(stats, span));
	json_put(row, "async", json_object_new_boolean(span->is_async));
	json_put_count(row, "count", span->count);
	json_put_count(row, "unfinished", span->unfinished);
	if (span->service || span->errors)
		json_put_count(row, "errors", span->errors);
	put_number(row, "total_ns", span->total_ns);
	put_number(row, "self_ns", span->self_ns);
	put_number(row, "median_ns", span->median_ns);
	put_number(row, "p95_ns", span->p95_ns);
	put_number(row, "p99_ns", span->p99_ns);
	put_number(row, "worst_ns", span->worst_ns);
	put_number(row, "worst_at_ns", span->worst_at_ns);
	json_put_text(row, "worst_file", catalog_text(catalog, span->worst_source));
}

static void put_function(struct json_object *row, enum sample_type type,
			 const struct function_stats *function, const struct catalog *catalog)
{
	struct frame frame = catalog_frame(catalog, function->frame);

	json_put_text(row, "name",
		      frame.name ? catalog_text(catalog, frame.name) : STR(UNNAMED_FUNCTION));
	json_put_text(row, "file", catalog_text(catalog, frame.file));
	json_put_count(row, "line", frame.line);
	json_put_count(row, "column", frame.column);
	json_put_count(row, "self_samples", function->self_samples);
	put_weight(row, "self", type, function->self);
	put_weight(row, "total", type, function->total);
}

static void put_table(struct json_object *object, const struct stats *stats, enum sample_type type,
		      const struct catalog *catalog, size_t rows)
{
	const struct function_table *table = &stats->tables[type];

	json_put_text(object, "sample_type", str_of(types[type].name));
	json_put_text(object, "unit", str_of(types[type].unit));
	json_put_count(object, "samples", table->samples);
	put_weight(object, "sampled", type, table->amount);

	struct json_object *list = json_put(object, "functions", json_object_new_array());

	for (size_t i = 0; i < MIN(table->count, rows); i++)
		put_function(json_add_row(list), type, &table->functions[i], catalog);
}

static struct json_object *as_json(const struct stats *stats, const struct catalog *catalog,
				   size_t rows)
{
	struct json_object *report = json_object_new_object(), *list;

	put_number(report, "start_ns", stats->start_ns);
	put_number(report, "span_ns", stats->end_ns - stats->start_ns);
	json_put_count(report, "processes", stats->processes);
	json_put_count(report, "threads", stats->threads);
	json_put_count(report, "slices", stats->slices);
	json_put_count(report, "instants", stats->instants);
	json_put_count(report, "counter_values", stats->counter_values);
	json_put_count(report, "samples_of_other_units", other_samples(stats));
	json_put_count(report, "lost", stats->lost);
	list = json_put(report, "spans", json_object_new_array());
	for (size_t i = 0; i < MIN(stats->span_count, rows); i++)
		put_span(json_add_row(list), stats, &stats->spans[i], catalog);
	put_table(report, stats, stats_main_type(stats), catalog, rows);
	list = json_put(report, "other_samples", json_object_new_array());
	for (enum sample_type type = stats_main_type(stats) + 1; type < SAMPLE_TYPE_COUNT; type++)
		if (stats->tables[type].samples)
			put_table(json_add_row(list), stats, type, catalog, rows);
	return report;
}

static bool is_all_filtered(const struct arguments *arguments, const struct stats *stats)
{
	bool has_filter = arguments_get(arguments, FILTER) || arguments_get(arguments, TREE) ||
			  arguments_get(arguments, KEEP_TRACE);

	return has_filter && !stats->threads && !stats->slices && !stats->instants &&
	       !stats->counter_values;
}

static enum exit_status show_stats(const struct arguments *arguments)
{
	bool is_json = arguments_get(arguments, JSON);
	struct selection selection;
	struct summary summary;
	struct error error;
	size_t rows;

	if (options_read_row_count(arguments_get(arguments, TOP), is_json, &rows, &error) ||
	    options_read_selection(arguments, &selection, &error))
		return usage_failed(arguments, &error);
	summary_init(&summary);

	enum exit_status status = options_read_rules(arguments, NULL, NULL, &summary.filtering);

	if (!status && summary_load(&summary, &selection, &error))
		status = command_failed(&error);
	if (!status && is_all_filtered(arguments, &summary.stats))
		log_info("no event is left after the filter; try a wider expression");
	if (!status && is_json)
		print_json(as_json(&summary.stats, &summary.loader.catalog, rows));
	else if (!status)
		print_tables(&summary.stats, &summary.loader.catalog, rows);
	summary_free(&summary);
	return status;
}

static enum exit_status run_stats(const struct arguments *arguments)
{
	return arguments_get(arguments, EVERY) ? stats_every_show(arguments)
					       : show_stats(arguments);
}

const struct command stats_command = {
	.name = "stats",
	.operands = "[INPUT...]",
	.summary = "Show the slowest slices and the functions that ran most",
	.details = "A slice is an event with a duration, such as a span. It counts in the window\n"
		   "in which it starts.\n"
		   "An INPUT is a trace file, or a directory that the daemon writes to. With no\n"
		   "INPUT, the command asks the running daemon for the last 5 minutes, unless you\n"
		   "give a window (--last, --since, --until) or --trace.\n",
	.example = "traced stats traces --filter \"name == 'request'\"",
	.options = options,
	.run = run_stats,
};
