#include "lib/report/diff.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/query/summary.h"
#include "daemon/terminal/printing.h"
#include "lib/base/decimal.h"
#include "lib/base/units.h"
#include "lib/report/by_arg.h"

enum {
	JSON,
	FAIL_ABOVE,
	FILTER,
	TOP,
	TOTAL,
	BY,
	BEFORE,
	AFTER,
	TRACE,
	LAST,
	SINCE,
	UNTIL,
	SAMPLE_TYPE,
	SOURCE_MAPS,
	CONTROL
};

static const struct option_spec options[] = {
	[JSON] = { 0, "json", NULL, "print JSON, with every row" },
	[FAIL_ABOVE] = { 0, "fail-above", "PCT",
			 "exit with 1 if anything grew by over PCT percent" },
	[FILTER] = { 0, "filter", "EXPR", "compare only events that match" },
	[TOP] = { 0, "top", "N", "how many rows to show (default: 20)" },
	[TOTAL] = { 0, "total", NULL, "compare slices by total time instead of the mean" },
	[BY] = { 0, "by", "ARG", "compare slices by their name and this arg's value" },
	[BEFORE] = { 0, "before", "A..B", "the first window, such as 02:00..03:00" },
	[AFTER] = { 0, "after", "A..B", "the second window, of the same inputs" },
	[TRACE] = TRACE_OPTION,
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[SAMPLE_TYPE] = SAMPLE_TYPE_OPTION,
	[SOURCE_MAPS] = SOURCE_MAPS_OPTION,
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

static const struct {
	const char *name, *title;
} measures[MEASURE_COUNT] = {
	[MEASURE_BYTES] = { "bytes", "FUNCTION, BY ITS OWN BYTES" },
	[MEASURE_MEAN] = { "mean", "SLICE, BY MEAN LENGTH" },
	[MEASURE_TOTAL] = { "total", "SLICE, BY TOTAL" },
	[MEASURE_P99] = { "p99", "SLICE, BY P99" },
	[MEASURE_ERROR_RATE] = { "error_rate", "SLICE, BY ERROR RATE" },
	[MEASURE_SHARE] = { "share", "FUNCTION, BY SHARE OF SELF" },
	[MEASURE_COUNT_SHARE] = { "count_share", "FUNCTION, BY SHARE OF COUNTS" },
	[MEASURE_ALLOCATED_SHARE] = { "allocated_share", "FUNCTION, BY SHARE OF ALLOCATED BYTES" },
};

static struct quantity_text format_side(const struct change *change, double value, uint64_t count)
{
	struct quantity_text out = { "-" };

	if (change->kind == CHANGE_OF_FUNCTION)
		snprintf(out.text, sizeof(out.text), "%.1f%%", 100 * value);
	else if (change->measure == MEASURE_ERROR_RATE)
		snprintf(out.text, sizeof(out.text), "%.3g%%", 100 * value);
	else if (count)
		out = format_duration((int64_t)fmin(value, 0x1p62));
	return out;
}

static bool has_percent(const struct change *change)
{
	return change->count_before && change->count_after && isfinite(change_percent(change));
}

static void print_bytes(const struct change *change)
{
	char difference[sizeof(struct quantity_text) + 1];

	snprintf(difference, sizeof(difference), "%c%s", change->after > change->before ? '+' : '-',
		 format_size((uint64_t)fabs(change->after - change->before)).text);
	printf("%10s %10s %10s %13s  ", difference, format_size((uint64_t)change->before).text,
	       format_size((uint64_t)change->after).text, change->is_growing ? "yes" : "");
	print_function_name(change->name, change->file, change->line);
}

static void print_heading(enum measure measure)
{
	if (measure == MEASURE_BYTES)
		printf("%10s %10s %10s %13s", "CHANGE", "BEFORE", "AFTER", "STILL GROWING");
	else
		printf("%9s %9s %9s %11s %11s", "CHANGE", "BEFORE", "AFTER", "N BEFORE", "N AFTER");
	printf("  %s\n", measures[measure].title);
}

static void print_change(const struct change *change)
{
	if (has_percent(change))
		printf("%+8.0f%%", change_percent(change));
	else
		printf("%9s", change->after > change->before ? "new" : "gone");
	printf(" %9s %9s %11s %11s  ",
	       format_side(change, change->before, change->count_before).text,
	       format_side(change, change->after, change->count_after).text,
	       format_count(change->count_before).text, format_count(change->count_after).text);
	if (change->kind == CHANGE_OF_FUNCTION) {
		print_function_name(change->name, change->file, change->line);
		return;
	}

	struct buffer name = { 0 };

	if (change->former_name.data) {
		append_span_name(&name, change->former_name, false);
		buffer_format(&name, " -> ");
	}
	append_span_name(&name, change->name, change->is_async);
	append_service(&name, change->service);
	if (change->errors_before || change->errors_after)
		buffer_format(&name, "  (errors: %s -> %s)",
			      format_count(change->errors_before).text,
			      format_count(change->errors_after).text);
	puts(name.data);
	buffer_free(&name);
}

static void print_table(const struct change *changes, size_t count, size_t rows)
{
	bool has_printed = false;

	for (unsigned measure = 0; measure < MEASURE_COUNT; measure++) {
		size_t shown = 0;

		for (size_t i = 0; i < count; i++) {
			if (changes[i].measure != measure)
				continue;
			if (!shown && has_printed)
				putchar('\n');
			if (!shown)
				print_heading(measure);
			if (shown++ < rows)
				(measure == MEASURE_BYTES ? print_bytes
							  : print_change)(&changes[i]);
			has_printed = true;
		}
		print_rest(shown, rows);
	}
	if (!count)
		puts("No change is larger than the noise.");
}

static struct json_object *as_json(const struct change *changes, size_t count)
{
	struct json_object *report = json_object_new_object(),
			   *list = json_put(report, "changes", json_object_new_array());

	for (const struct change *change = changes; change < changes + count; change++) {
		struct json_object *row = json_add_row(list);

		json_put_text(row, "kind",
			      change->kind == CHANGE_OF_FUNCTION ? STR("function")
			      : change->is_async                 ? STR("async")
								 : STR("slice"));
		json_put_text(row, "measure", str_of(measures[change->measure].name));
		json_put_text(row, "name", change->name);
		if (change->former_name.data)
			json_put_text(row, "former_name", change->former_name);
		if (change->service.len)
			json_put_text(row, "service", change->service);
		json_put_text(row, "file", change->file);
		json_put(row, "before", json_object_new_double(change->before));
		json_put(row, "after", json_object_new_double(change->after));
		json_put(row, "percent",
			 has_percent(change) ? json_object_new_double(change_percent(change))
					     : NULL);
		json_put_count(row, "count_before", change->count_before);
		json_put_count(row, "count_after", change->count_after);
		if (change->errors_before || change->errors_after) {
			json_put_count(row, "errors_before", change->errors_before);
			json_put_count(row, "errors_after", change->errors_after);
		}
		if (change->measure == MEASURE_BYTES)
			json_put(row, "still_growing", json_object_new_boolean(change->is_growing));
		json_put(row, "weight", json_object_new_double(change->weight));
	}
	return report;
}

static bool read_percent(const char *text, double *percent)
{
	struct str number = str_of(text);

	number.len -= str_ends_with(number, "%");
	return number.len && decimal_to_double(number, percent) && isfinite(*percent) &&
	       *percent >= 0;
}

/* An open end, or one in the future, is where the events end. */
static double length_ns(const struct time_window *window, const struct stats *stats)
{
	int64_t start_ns = window->since_ns < 0 ? stats->start_ns : window->since_ns,
		end_ns = window->until_ns > window->now_ns ? stats->end_ns : window->until_ns;

	return fmax((double)end_ns - (double)start_ns, 1);
}

static enum exit_status compare(const struct arguments *arguments, const struct summary *sides,
				const struct selection *selections, size_t rows, double limit)
{
	const struct stats *before = &sides[0].stats, *after = &sides[1].stats;
	bool by_total = arguments_get(arguments, TOTAL);
	size_t count, above = 0;

	/* A check in CI must not pass because it had nothing to look at. */
	if (!recordings_are_comparable(before, after)) {
		log_error(
			"there is nothing to compare: both sides must have slices, or both must have samples of the same kind");
		return EXIT_FAILED;
	}

	if (!before->tables[SAMPLES_OF_LIVE_HEAP].samples !=
		    !after->tables[SAMPLES_OF_LIVE_HEAP].samples &&
	    !before->tables[SAMPLES_OF_BYTES].samples && !after->tables[SAMPLES_OF_BYTES].samples)
		log_warning("only one side has a heap profile, so memory is not compared");

	double scale = arguments_get(arguments, BEFORE)
			       ? length_ns(&selections[1].window, after) /
					 length_ns(&selections[0].window, before)
			       : 1;
	struct change *changes = diff_recordings(
		(struct recording){ before, &sides[0].loader.catalog, scale },
		(struct recording){ after, &sides[1].loader.catalog, 1 }, by_total, &count);

	if (arguments_get(arguments, JSON))
		print_json(as_json(changes, MIN(count, rows)));
	else
		print_table(changes, count, rows);
	fflush(stdout);
	for (size_t i = 0; i < count; i++)
		above += change_percent(&changes[i]) > limit;
	if (above)
		log_error("%zu grew by more than %g%%", above, limit);
	free(changes);
	return above ? EXIT_FAILED : EXIT_DONE;
}

static enum exit_status load_side(struct summary *side, const struct arguments *arguments,
				  struct selection *selection)
{
	const char *key = arguments_get(arguments, BY);
	struct by_arg by_arg = { .stats = &side->stats };
	struct output_format format = by_arg_format();
	struct error error;
	enum exit_status status = options_read_rules(arguments, NULL, NULL, &side->filtering);

	if (status)
		return status;
	if (!key)
		return summary_load(side, selection, &error) ? command_failed(&error) : EXIT_DONE;
	if (str_starts_with(str_of(key), "args."))
		key += strlen("args.");
	by_arg.key = catalog_add_own_text(&side->loader.catalog, str_of(key));
	side->file.format = &format;
	side->file.sink = &by_arg;
	if (summary_load(side, selection, &error))
		status = command_failed(&error);
	by_arg_settle(&by_arg, &side->loader.catalog);
	if (!status && !by_arg.found)
		log_warning("no slice in %s has the arg \"%s\"",
			    selection->input_count ? *selection->inputs : "the daemon", key);
	return status;
}

static bool has_rejections(const struct summary *side)
{
	struct counts total = totals_sum(&side->loader.totals);

	return counts_of_class(&total, CLASS_REJECTED);
}

static int read_windows(const struct arguments *arguments, struct selection sides[2],
			struct error *error)
{
	const char *before = arguments_get(arguments, BEFORE),
		   *after = arguments_get(arguments, AFTER);
	int64_t now_ns = sides->window.now_ns;

	if (!before || !after)
		return error_set(error, -EINVAL, "give both --before and --after");
	if (sides->window.is_given)
		return error_set(
			error, -EINVAL,
			"--before and --after are the windows; give no --last, --since or --until");
	for (size_t i = 0; i < sides->input_count; i++) {
		struct stat status;

		if (!strcmp(sides->inputs[i], "-") ||
		    (stat(sides->inputs[i], &status) == 0 && S_ISFIFO(status.st_mode)))
			return error_set(
				error, -EINVAL,
				"a pipe cannot be read once for each window; save it to a file");
	}

	int err = time_window_parse_range(&sides[0].window, "--before", before, now_ns, error);

	return err ? err
		   : time_window_parse_range(&sides[1].window, "--after", after, now_ns, error);
}

static int read_sides(const struct arguments *arguments, struct selection sides[2],
		      struct error *error)
{
	int err = options_read_selection(arguments, &sides[0], error);

	if (err)
		return err;
	sides[1] = sides[0];
	if (arguments_get(arguments, BEFORE) || arguments_get(arguments, AFTER))
		return read_windows(arguments, sides, error);
	if (arguments->operand_count != 2)
		return error_set(
			error, -EINVAL,
			"name two inputs, as in 'traced diff old.json new.json', or two windows with --before and --after");
	sides[0].input_count = sides[1].input_count = 1;
	sides[1].inputs++;
	return 0;
}

/* Of two windows the later is loaded first, since the other's day goes by it. Else at 02:30 the
 * latest 02:00..03:00 would come after the latest 03:00..04:00. Free both sides either way. */
static enum exit_status load_sides(struct summary sides[2], struct selection selections[2],
				   const struct arguments *arguments)
{
	bool has_windows = arguments_get(arguments, BEFORE);
	enum exit_status status = EXIT_DONE;

	summary_init(&sides[0]);
	summary_init(&sides[1]);
	for (size_t i = 0; i < 2 && !status; i++) {
		size_t side = has_windows ? 1 - i : i;

		if (has_windows && !side && selections[1].window.has_since)
			time_window_keep_near(&selections[0].window, selections[1].window.since_ns);
		status = load_side(&sides[side], arguments, &selections[side]);
	}
	return status;
}

static enum exit_status diff(const struct arguments *arguments)
{
	const char *fail_above = arguments_get(arguments, FAIL_ABOVE);
	struct selection selections[2];
	struct summary sides[2];
	double limit = INFINITY;
	size_t rows;
	struct error error;

	if (read_sides(arguments, selections, &error) ||
	    options_read_row_count(arguments_get(arguments, TOP), arguments_get(arguments, JSON),
				   &rows, &error))
		return usage_failed(arguments, &error);
	if (fail_above && !read_percent(fail_above, &limit))
		return usage_error(arguments, "--fail-above takes a percentage, such as 10");

	enum exit_status status = load_sides(sides, selections, arguments);

	if (!status)
		status = compare(arguments, sides, selections, rows, limit);
	if (!status && fail_above && (has_rejections(&sides[0]) || has_rejections(&sides[1]))) {
		log_error(
			"--fail-above cannot pass, since the rejected events may be the slow ones");
		status = EXIT_FAILED;
	}
	summary_free(&sides[0]);
	summary_free(&sides[1]);
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.operands = "BEFORE AFTER | [INPUT...] --before A..B --after A..B",
	.summary = "Show what changed between two inputs, or two windows of time",
	.details = "It compares slices by their mean duration, p99 and error rate, functions by\n"
		   "their share of the samples, and a live heap in bytes. A longer run alone is\n"
		   "therefore not a change. Changes that could be noise are not shown.\n"
		   "An input is a trace file, or a directory that the daemon writes to. With two\n"
		   "windows and no INPUT, the command asks the running daemon.\n",
	.example = "traced diff main.json branch.json --fail-above 10",
	.options = options,
	.run = diff,
};
