#include "daemon/terminal/request_rows.h"

#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/terminal/printing.h"
#include "daemon/terminal/wall_time.h"
#include "lib/model/span_context.h"

#define DATE_BYTES strlen("2027-01-02 ")
/* A longer cell moves the rest of its own row only. */
#define MAX_COLUMN_WIDTH 60

enum column {
	START,
	DUR,
	HOST,
	SERVICE,
	REQUEST,
	TRACE,
	COLUMN_COUNT
};

static const char *const headings[COLUMN_COUNT] = { "START",   "DUR",     "HOST",
						    "SERVICE", "REQUEST", "TRACE" };

struct table {
	struct buffer *out;
	bool has_dates;
	size_t widths[COLUMN_COUNT]; /* 0 for a column that is left out */
	struct buffer cell;
};

void append_short_trace(struct buffer *out, struct str trace)
{
	struct trace_id id;

	/* After 16 zeros, the last 16 digits name the trace. */
	if (trace_id_parse(trace, &id))
		trace = (struct str){ trace.data + (id.halves[0] ? 0 : SPAN_ID_DIGITS),
				      SPAN_ID_DIGITS };
	utf8_append_printable(out, trace);
}

/* A clock that is not the wall's counts from some zero of its own. */
void append_start(struct buffer *out, int64_t ns, bool has_date)
{
	if (ns < FIRST_WALL_TIME_NS)
		buffer_format(out, "%.6f s", (double)ns / (double)NS_PER_SECOND);
	else
		buffer_format(out, "%s", wall_time_format(ns).text + (has_date ? 0 : DATE_BYTES));
}

/* Returns its width in characters. `row` is NULL for the heading. */
static size_t make_cell(struct table *table, const struct summary_request *row, enum column column)
{
	struct buffer *cell = &table->cell;
	size_t width = 0;

	cell->len = 0;
	if (!row) {
		buffer_format(cell, "%s", headings[column]);
	} else if (column == START) {
		append_start(cell, row->start_ns, table->has_dates);
	} else if (column == DUR) {
		buffer_format(cell, "%s", format_duration(row->dur_ns).text);
	} else if (column == REQUEST) {
		append_span_name(cell, row->name, false);
		buffer_format(cell, "%s", row->is_error ? " (error)" : "");
	} else if (column == TRACE) {
		append_short_trace(cell, row->trace);
	} else if (column == HOST) {
		utf8_append_printable(cell, row->host);
	} else if (row->service.len) {
		append_span_name(cell, row->service, false);
	}
	for (size_t i = 0; i < cell->len; i++)
		width += (cell->data[i] & 0xc0) != 0x80;
	return width;
}

static void append_row(struct table *table, const struct summary_request *row)
{
	size_t blanks = 0;

	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		if (!table->widths[column])
			continue;

		size_t width = make_cell(table, row, column);
		size_t padding = MAX(table->widths[column], width) - width;

		blanks += 2 + (column <= DUR ? padding : 0);
		if (width) {
			buffer_format(table->out, "%*s", (int)blanks, "");
			buffer_append_str(table->out, buffer_str(&table->cell));
			blanks = 0;
		}
		blanks += column <= DUR ? 0 : padding;
	}
	buffer_format(table->out, "\n");
}

bool start_needs_date(int64_t ns, int64_t now_ns)
{
	return ns >= FIRST_WALL_TIME_NS &&
	       memcmp(wall_time_format(ns).text, wall_time_format(now_ns).text, DATE_BYTES) != 0;
}

void append_request_table(struct buffer *out, const struct summary_request *rows, size_t count,
			  int64_t now_ns)
{
	struct table table = { .out = out };

	for (size_t i = 0; i < count && !table.has_dates; i++)
		table.has_dates = start_needs_date(rows[i].start_ns, now_ns);
	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		size_t widest = 0;

		for (size_t i = 0; i < count; i++) {
			size_t width = make_cell(&table, &rows[i], column);

			widest = MAX(widest, width);
		}
		table.widths[column] =
			widest ? MAX(MIN(widest, MAX_COLUMN_WIDTH), strlen(headings[column])) : 0;
	}
	append_row(&table, NULL);
	for (size_t i = 0; i < count; i++)
		append_row(&table, &rows[i]);
	buffer_free(&table.cell);
}

static struct quantity_text format_utc(int64_t ns)
{
	int64_t fraction_ns = (ns % NS_PER_SECOND + NS_PER_SECOND) % NS_PER_SECOND;
	time_t seconds = (ns - fraction_ns) / NS_PER_SECOND;
	struct quantity_text out;
	struct tm utc;
	size_t len = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&seconds, &utc));

	snprintf(out.text + len, sizeof(out.text) - len, ".%03dZ", (int)(fraction_ns / NS_PER_MS));
	return out;
}

struct json_object *request_as_json(const struct summary_request *request)
{
	struct json_object *row = json_object_new_object();

	if (request->trace.len)
		json_put_text(row, "trace", request->trace);
	json_put_text(row, "name", request->name);
	if (request->service.len)
		json_put_text(row, "service", request->service);
	if (request->host.len)
		json_put_text(row, "host", request->host);
	json_put(row, "start", json_object_new_string(format_utc(request->start_ns).text));
	json_put(row, "dur_ns", json_object_new_int64(request->dur_ns));
	json_put(row, "error", json_object_new_boolean(request->is_error));
	return row;
}

void log_no_requests(const struct time_window *window, bool has_filter)
{
	struct buffer text = { 0 };

	buffer_format(&text,
		      has_filter ? "found nothing that matches --filter" : "found no request");
	if (window->since_ns != INT64_MIN)
		buffer_format(&text, " from %s", wall_time_format(window->since_ns).text);
	if (window->until_ns != INT64_MAX)
		buffer_format(&text, " until %s", wall_time_format(window->until_ns).text);
	else if (window->since_ns != INT64_MIN)
		buffer_format(&text, " onwards");
	if (window->since_ns != INT64_MIN || window->until_ns != INT64_MAX)
		buffer_format(&text, "; try a wider window, with --last or --since");
	else if (!has_filter)
		buffer_format(&text, " in the input; 'traced stats' shows what it holds");
	log_info("%s", text.data);
	buffer_free(&text);
}
