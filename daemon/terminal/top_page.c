#include "daemon/terminal/top_page.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/terminal/printing.h"
#include "daemon/terminal/request_rows.h"
#include "daemon/terminal/wall_time.h"
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"

/* Below these widths, some figures are left out to make room for names. */
#define COLUMNS_FOR_ALL_FIGURES 76
#define COLUMNS_FOR_MOST_FIGURES 50

enum section {
	SOURCES,
	REQUESTS,
	SLOWEST,
	BUSIEST,
	HOTTEST,
	LIVE_HEAP,
	ALLOCATIONS,
	SECTION_COUNT
};

struct page {
	struct buffer *out;
	const struct top_view *view;
	unsigned columns;
	const char *heading;
};

/* A right-aligned cell, shown on screens of at least `least_columns`. */
static void cell(struct page *page, unsigned least_columns, int width, const char *text)
{
	if (page->columns >= least_columns)
		buffer_format(page->out, "%*s ", width, text);
}

static void start_heading(struct page *page)
{
	buffer_format(page->out, "%s", page->heading);
}

static uint64_t events_of(const struct counts *counts)
{
	return counts->written + counts_of_class(counts, CLASS_FILTERED);
}

static struct quantity_text format_rate(const struct top_view *view, uint64_t count)
{
	double rate = (double)count * NS_PER_SECOND / (double)MAX(view->length_ns, NS_PER_SECOND);
	struct quantity_text out = format_count((uint64_t)(rate + 0.5));

	if (rate < 9.95)
		snprintf(out.text, sizeof(out.text), "%.1f", rate);
	return out;
}

static void append_title(struct page *page)
{
	const struct top_view *view = page->view;
	struct json_object *spool = json_object_object_get(view->status, "spool"), *output;
	struct counts total = totals_sum(view->totals);
	bool is_failing = *json_text_at(spool, "error");

	EACH_ROW(output, view->status, "outputs")
		is_failing |= *json_text_at(output, "error") != '\0';
	buffer_format(page->out, "%.8s  %s%slast %s: %s event%s, %s/s; memory %s%s\n",
		      wall_time_format(view->now_ns).text + strlen("2027-01-02 "),
		      is_failing ? "CANNOT WRITE  " : "",
		      json_count_at(spool, "senders_paused") ? "SENDERS WAIT  " : "",
		      format_duration(view->length_ns).text, format_count(events_of(&total)).text,
		      plural_s(events_of(&total)), format_rate(view, events_of(&total)).text,
		      format_size(json_count_at(json_object_object_get(view->status, "memory"),
						"resident_bytes"))
			      .text,
		      *page->heading ? "; q quits" : "");
}

struct source_row {
	struct str name;
	uint64_t events, rejected;
};

static int by_events(const void *a, const void *b)
{
	const struct source_row *first = a, *second = b;

	return DESCENDING(first->events, second->events);
}

static void source_cells(struct page *page, const char *rate, const char *events,
			 const char *rejected)
{
	cell(page, 0, 10, rate);
	cell(page, COLUMNS_FOR_MOST_FIGURES, 12, events);
	cell(page, COLUMNS_FOR_MOST_FIGURES, 13, rejected);
	buffer_format(page->out, " ");
}

static void append_sources(struct page *page, size_t count, size_t rows)
{
	const struct totals *totals = page->view->totals;
	struct source_row *sources = must_alloc(count * sizeof(*sources));

	for (size_t i = 0; i < count; i++) {
		struct json_object *known = json_row_at(page->view->status, "sources", i);
		struct str name = str_of(json_text_at(known, "name"));
		uint32_t row = interner_find_text(&totals->sources, name);

		sources[i] = (struct source_row){
			name, row == INTERNER_MISSING ? 0 : events_of(totals->rows[row]),
			json_count_at(known, "rejected")
		};
	}
	qsort(sources, count, sizeof(*sources), by_events);
	start_heading(page);
	source_cells(page, "EVENTS/S", "EVENTS", "EVER REJECTED");
	buffer_format(page->out, "SOURCE\n");
	for (const struct source_row *source = sources; source < sources + rows; source++) {
		source_cells(page, format_rate(page->view, source->events).text,
			     format_count(source->events).text,
			     format_count(source->rejected).text);
		utf8_append_printable(page->out, source->name);
		buffer_format(page->out, "\n");
	}
	free(sources);
}

static void request_cells(struct page *page, const char *dur, const char *start, const char *trace)
{
	cell(page, 0, 10, dur);
	cell(page, COLUMNS_FOR_ALL_FIGURES, 9, start);
	buffer_format(page->out, " %-*s  ", SPAN_ID_DIGITS, trace);
}

static void append_requests(struct page *page, size_t rows)
{
	struct buffer trace = { 0 };

	start_heading(page);
	request_cells(page, "DUR", "START", "TRACE");
	buffer_format(page->out, "SLOWEST REQUESTS\n");
	for (size_t i = 0; i < rows; i++) {
		const struct summary_request *request = &page->view->requests.rows[i];
		struct quantity_text start = wall_time_format(request->start_ns);

		start.text[strlen("2027-01-02 03:12:05")] = '\0';
		trace.len = 0;
		append_short_trace(&trace, request->trace);
		buffer_append(&trace, "", 1);
		request_cells(page, format_duration(request->dur_ns).text,
			      start.text + strlen("2027-01-02 "), trace.data);
		append_span_name(page->out, request->name, false);
		append_service(page->out, request->service);
		buffer_format(page->out, "%s\n", request->is_error ? "  (error)" : "");
	}
	buffer_free(&trace);
}

static int by_worst(const void *a, const void *b)
{
	const struct span_stats *first = a, *second = b;

	return DESCENDING(first->worst_ns, second->worst_ns);
}

static void span_cells(struct page *page, const char *time, const char *count, const char *median,
		       const char *p95, const char *p99)
{
	cell(page, 0, 10, time);
	cell(page, COLUMNS_FOR_MOST_FIGURES, 9, count);
	cell(page, COLUMNS_FOR_ALL_FIGURES, 8, median);
	cell(page, COLUMNS_FOR_ALL_FIGURES, 8, p95);
	cell(page, COLUMNS_FOR_MOST_FIGURES, 8, p99);
	buffer_format(page->out, " ");
}

static void append_spans(struct page *page, size_t rows, bool slowest)
{
	const struct stats *stats = &page->view->stats;
	struct span_stats *spans = must_alloc(stats->span_count * sizeof(*spans));

	memcpy(spans, stats->spans, stats->span_count * sizeof(*spans));
	if (slowest)
		qsort(spans, stats->span_count, sizeof(*spans), by_worst);
	start_heading(page);
	span_cells(page, slowest ? "WORST" : "TOTAL", "COUNT", "MEDIAN", "P95", "P99");
	buffer_format(page->out, "%s SLICES\n", slowest ? "SLOWEST" : "BUSIEST");
	for (const struct span_stats *span = spans; span < spans + rows; span++) {
		span_cells(page, format_duration(slowest ? span->worst_ns : span->total_ns).text,
			   format_count(span->count).text, format_duration(span->median_ns).text,
			   format_duration(span->p95_ns).text, format_duration(span->p99_ns).text);
		append_span_row(page->out, stats, page->view->catalog, span);
		buffer_format(page->out, "\n");
	}
	free(spans);
}

static struct quantity_text format_amount(const struct stats *stats, enum sample_type type,
					  int64_t amount)
{
	struct quantity_text out = format_size((uint64_t)amount / NS_PER_WEIGHT);

	if (type < SAMPLES_OF_BYTES)
		snprintf(out.text, sizeof(out.text), "%.1f%%",
			 100 * (double)amount / (double)stats->tables[type].amount);
	return out;
}

static enum sample_type type_in(const struct stats *stats, enum section section)
{
	return section == LIVE_HEAP     ? SAMPLES_OF_LIVE_HEAP
	       : section == ALLOCATIONS ? SAMPLES_OF_ALLOCATIONS
					: MIN(stats_main_type(stats), SAMPLES_OF_BYTES);
}

static void function_cells(struct page *page, const char *self, const char *total)
{
	cell(page, 0, 10, self);
	cell(page, COLUMNS_FOR_MOST_FIGURES, 9, total);
	buffer_format(page->out, " ");
}

static void append_functions(struct page *page, size_t rows, enum section section)
{
	const struct catalog *catalog = page->view->catalog;
	const struct stats *stats = &page->view->stats;
	enum sample_type type = type_in(stats, section);

	start_heading(page);
	function_cells(page, "SELF", "TOTAL");
	buffer_format(page->out, "%s\n",
		      section == HOTTEST     ? "HOTTEST FUNCTIONS"
		      : section == LIVE_HEAP ? "LIVE HEAP"
					     : "ALLOCATIONS");
	for (size_t i = 0; i < rows; i++) {
		const struct function_stats *function = &stats->tables[type].functions[i];
		struct frame frame = catalog_frame(catalog, function->frame);

		function_cells(page, format_amount(stats, type, function->self).text,
			       format_amount(stats, type, function->total).text);
		append_function_name(page->out, catalog_text(catalog, frame.name),
				     str_last_part(catalog_text(catalog, frame.file)), frame.line);
		buffer_format(page->out, "\n");
	}
}

/* Gives each section one row in turn. Its first row also needs a heading and any blank line. */
static void share_rows(const size_t *wanted, size_t *given, size_t left, bool is_spaced)
{
	for (bool any = true; any;) {
		any = false;
		for (int section = 0; section < SECTION_COUNT; section++) {
			size_t cost = given[section] ? 1 : 2u + is_spaced;

			if (given[section] < wanted[section] && cost <= left) {
				given[section]++;
				left -= cost;
				any = true;
			}
		}
	}
}

void top_page_append(struct buffer *out, const struct top_view *view, unsigned columns,
		     unsigned rows, const char *heading)
{
	struct page page = { out, view, columns, heading };
	const size_t wanted[SECTION_COUNT] = {
		[SOURCES] =
			json_object_array_length(json_object_object_get(view->status, "sources")),
		[REQUESTS] = view->requests.count,
		[SLOWEST] = view->stats.span_count,
		[BUSIEST] = view->stats.span_count,
		[HOTTEST] = view->stats.tables[type_in(&view->stats, HOTTEST)].count,
		[LIVE_HEAP] = view->stats.tables[SAMPLES_OF_LIVE_HEAP].count,
		[ALLOCATIONS] = view->stats.tables[SAMPLES_OF_ALLOCATIONS].count,
	};
	size_t given[SECTION_COUNT] = { 0 };
	bool is_spaced = rows >= 24;

	append_title(&page);
	share_rows(wanted, given, rows - 1, is_spaced);
	for (enum section section = 0; section < SECTION_COUNT; section++) {
		if (!given[section])
			continue;
		buffer_format(out, "%s", is_spaced ? "\n" : "");
		if (section == SOURCES)
			append_sources(&page, wanted[section], given[section]);
		else if (section == REQUESTS)
			append_requests(&page, given[section]);
		else if (section >= HOTTEST)
			append_functions(&page, given[section], section);
		else
			append_spans(&page, given[section], section == SLOWEST);
	}
	if (!wanted[SOURCES] && !view->stats.span_count)
		buffer_format(out, "Nothing has arrived yet.\n");
}
