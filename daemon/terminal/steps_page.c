#include "daemon/terminal/steps_page.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/terminal/printing.h"
#include "daemon/terminal/wall_time.h"
#include "lib/base/alloc.h"

#define BAR_COLUMNS 24
#define CHART_COLUMNS 60
#define CHART_LEVELS 8
/* Fewer rows fit one screen, so their bars are the chart. */
#define CHART_MIN_STEPS 20
#define ROWS_PER_HEADING 60
/* A longer run of empty steps is one line. */
#define MAX_EMPTY_ROWS 3
/* Of "2027-01-02 " */
#define DATE_LEN 11

struct glyphs {
	const char *median, *p99, *levels[CHART_LEVELS];
};

struct printer {
	const struct steps_page *page;
	const struct glyphs *glyphs;
	bool is_wall_time;
	int time_width;
	const struct step_row *slowest, *most_errors;
};

static const struct glyphs *glyphs_of_locale(void)
{
	static const struct glyphs blocks = { "█",
					      "░",
					      { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" } };
	static const struct glyphs plain = { "#", "-", { "_", ".", ",", ":", "=", "+", "*", "#" } };

	return is_locale_utf8() ? &blocks : &plain;
}

static struct quantity_text format_date(const struct printer *printer, const struct step_row *row)
{
	struct quantity_text date = { "TIME" };

	if (printer->is_wall_time) {
		date = wall_time_format(row->start_ns);
		date.text[DATE_LEN - 1] = '\0';
	}
	return date;
}

/* With the digits that tell steps apart. Without a wall clock, it counts from the first step. */
static struct quantity_text format_time(const struct printer *printer, const struct step_row *row)
{
	int64_t every_ns = printer->page->every_ns, ns = row->start_ns, place = NS_PER_SECOND;
	struct quantity_text out;
	int len, decimals = 0;

	if (printer->is_wall_time) {
		len = snprintf(out.text, sizeof(out.text), "%.*s", every_ns % NS_PER_MINUTE ? 8 : 5,
			       wall_time_format(ns).text + DATE_LEN);
	} else {
		ns = (int64_t)MIN((uint64_t)ns - (uint64_t)printer->page->rows->start_ns,
				  (uint64_t)INT64_MAX);
		len = snprintf(out.text, sizeof(out.text), "+%" PRId64, ns / NS_PER_SECOND);
	}
	for (; every_ns % place; place /= 10)
		decimals++;
	snprintf(out.text + len, sizeof(out.text) - (size_t)len, "%s%.*" PRId64 "%s",
		 decimals ? "." : "", decimals, ns % NS_PER_SECOND / place,
		 printer->is_wall_time ? "" : " s");
	return out;
}

/* With the date, unless all steps have the same. */
static void append_moment(struct buffer *out, const struct printer *printer,
			  const struct step_row *row)
{
	const struct steps_page *page = printer->page;

	if (strcmp(format_date(printer, page->rows).text,
		   format_date(printer, page->rows + page->count - 1).text) != 0)
		buffer_format(out, "%s ", format_date(printer, row).text);
	buffer_format(out, "%s", format_time(printer, row).text);
}

/* From 0 to `most`, rounded. */
static unsigned scaled(double value, double greatest, unsigned most)
{
	return greatest > 0 ? (unsigned)(value / greatest * most + 0.5) : 0;
}

static void print_row(const struct printer *printer, const struct step_row *row)
{
	printf("%*s %9s", printer->time_width, format_time(printer, row).text,
	       format_count(row->count).text);
	if (!row->count) {
		printf(" %7s %8s %8s %8s\n", "-", "-", "-", "-");
		return;
	}

	double greatest = (double)printer->slowest->p99_ns;
	unsigned median = scaled((double)row->median_ns, greatest, BAR_COLUMNS);
	unsigned p99 = MAX(scaled((double)row->p99_ns, greatest, BAR_COLUMNS), 1u);

	printf(" %7s %8s %8s %8s  ", format_count(row->errors).text,
	       format_duration(row->median_ns).text, format_duration(row->p99_ns).text,
	       format_duration(row->worst_ns).text);
	for (unsigned column = 0; column < p99; column++)
		fputs(column < median ? printer->glyphs->median : printer->glyphs->p99, stdout);
	putchar('\n');
}

static void print_table(const struct printer *printer)
{
	const struct step_row *end = printer->page->rows + printer->page->count;
	struct quantity_text heading = { "" };
	size_t lines = 0;

	for (const struct step_row *row = printer->page->rows; row < end; lines++) {
		struct quantity_text date = format_date(printer, row);
		size_t empty = 0;

		if (lines == ROWS_PER_HEADING || strcmp(date.text, heading.text) != 0) {
			printf("%s%*s %9s %7s %8s %8s %8s  %s median, %s p99\n", lines ? "\n" : "",
			       printer->time_width, date.text, "COUNT", "ERRORS", "MEDIAN", "P99",
			       "WORST", printer->glyphs->median, printer->glyphs->p99);
			heading = date;
			lines = 0;
		}
		while (row + empty < end && !row[empty].count)
			empty++;
		if (empty > MAX_EMPTY_ROWS) {
			printf("%*s %9s  in %s steps\n", printer->time_width,
			       format_time(printer, row).text, "0", format_count(empty).text);
			row += empty;
		} else {
			print_row(printer, row++);
		}
	}
}

static int64_t p99_of(const struct step_row *row)
{
	return row->p99_ns;
}

static int64_t errors_of(const struct step_row *row)
{
	return (int64_t)row->errors;
}

static int64_t count_of(const struct step_row *row)
{
	return (int64_t)row->count;
}

typedef int64_t measure_fn(const struct step_row *row);

/* The first of the rows from `first` up to `end` in which the measure is greatest. */
static const struct step_row *peak_of(const struct step_row *first, const struct step_row *end,
				      measure_fn *measure)
{
	const struct step_row *peak = first;

	for (const struct step_row *row = first; row < end; row++)
		if (measure(row) > measure(peak))
			peak = row;
	return peak;
}

static size_t chart_columns(const struct steps_page *page)
{
	return page->count < CHART_COLUMNS ? CHART_COLUMNS / page->count * page->count
					   : CHART_COLUMNS;
}

/* A column shows the peak of its steps, since a mean would hide one bad minute in a day. */
static void print_chart_line(const struct printer *printer, const char *label, measure_fn *measure)
{
	const struct step_row *rows = printer->page->rows;
	size_t count = printer->page->count, columns = chart_columns(printer->page);
	int64_t greatest = measure(peak_of(rows, rows + count, measure));

	printf("%6s  ", label);
	for (size_t column = 0; column < columns; column++) {
		int64_t value = measure(peak_of(rows + column * count / columns,
						rows + (column + 1) * count / columns, measure));
		unsigned level = scaled((double)value, (double)greatest, CHART_LEVELS - 1);

		fputs(value ? printer->glyphs->levels[level] : " ", stdout);
	}
	printf("  %s\n", measure == p99_of ? format_duration(greatest).text
					   : format_count((uint64_t)greatest).text);
}

static void print_chart(const struct printer *printer)
{
	const struct steps_page *page = printer->page;
	struct buffer first = { 0 }, last = { 0 };

	putchar('\n');
	print_chart_line(printer, "p99", p99_of);
	print_chart_line(printer, "errors", errors_of);
	print_chart_line(printer, "count", count_of);
	append_moment(&first, printer, page->rows);
	append_moment(&last, printer, page->rows + page->count - 1);
	printf("%6s  %-*.*s %.*s\n", "", MAX((int)chart_columns(page) - (int)last.len - 1, 0),
	       STR_ARG(buffer_str(&first)), STR_ARG(buffer_str(&last)));
	buffer_free(&first);
	buffer_free(&last);
}

static int by_value(const void *a, const void *b)
{
	return ASCENDING(*(const int64_t *)a, *(const int64_t *)b);
}

/* The median over the steps that are not empty, of which there is one at least. */
static int64_t usual(const struct steps_page *page, measure_fn *measure)
{
	int64_t *values = must_alloc(page->count * sizeof(*values));
	size_t count = 0;

	for (size_t i = 0; i < page->count; i++)
		if (page->rows[i].count)
			values[count++] = measure(&page->rows[i]);
	qsort(values, count, sizeof(*values), by_value);

	int64_t median = values[(count - 1) / 2];

	free(values);
	return median;
}

static void print_peaks(const struct printer *printer, uint64_t total)
{
	const struct steps_page *page = printer->page;
	struct buffer out = { 0 };

	buffer_format(&out, "\n%s %s%s. The highest p99 is %s, at ", format_count(total).text,
		      page->noun, plural_s(total), format_duration(printer->slowest->p99_ns).text);
	append_moment(&out, printer, printer->slowest);
	buffer_format(&out, "; usually %s.\n", format_duration(usual(page, p99_of)).text);
	if (printer->most_errors->errors) {
		buffer_format(&out, "The most errors are %s, at ",
			      format_count(printer->most_errors->errors).text);
		append_moment(&out, printer, printer->most_errors);
		buffer_format(&out, "; usually %s.\n",
			      format_count((uint64_t)usual(page, errors_of)).text);
	}
	fwrite(out.data, 1, out.len, stdout);
	buffer_free(&out);
}

void steps_page_print(const struct steps_page *page)
{
	uint64_t total = 0;

	for (size_t i = 0; i < page->count; i++)
		total += page->rows[i].count;
	if (!total) {
		printf("No %ss.\n", page->noun);
		return;
	}

	const struct step_row *end = page->rows + page->count;
	struct printer printer = {
		.page = page,
		.glyphs = glyphs_of_locale(),
		.is_wall_time = page->rows->start_ns >= FIRST_WALL_TIME_NS,
		.slowest = peak_of(page->rows, end, p99_of),
		.most_errors = peak_of(page->rows, end, errors_of),
	};

	printer.time_width = MAX((int)strlen(format_time(&printer, end - 1).text), DATE_LEN - 1);
	print_table(&printer);
	if (page->count >= CHART_MIN_STEPS)
		print_chart(&printer);
	if (page->count > 1)
		print_peaks(&printer, total);
}

static void put_duration(struct json_object *object, const char *key, const struct step_row *row,
			 int64_t ns)
{
	json_put(object, key, row->count ? json_object_new_int64(ns) : NULL);
}

void steps_page_print_json(const struct steps_page *page)
{
	struct json_object *report = json_object_new_object();

	json_put(report, "every_ns", json_object_new_int64(page->every_ns));

	struct json_object *list = json_put(report, "steps", json_object_new_array());

	for (size_t i = 0; i < page->count; i++) {
		const struct step_row *row = &page->rows[i];
		struct json_object *object = json_add_row(list);

		json_put(object, "start_ns", json_object_new_int64(row->start_ns));
		json_put_count(object, "count", row->count);
		json_put_count(object, "errors", row->errors);
		put_duration(object, "median_ns", row, row->median_ns);
		put_duration(object, "p99_ns", row, row->p99_ns);
		put_duration(object, "worst_ns", row, row->worst_ns);
	}
	print_json(report);
}
