#include <errno.h>

#include "daemon/cli/options.h"
#include "daemon/query/search_load.h"
#include "daemon/query/search_skewed.h"
#include "daemon/query/search_slowest.h"
#include "daemon/terminal/overview_page.h"
#include "daemon/terminal/request_rows.h"
#include "daemon/terminal/why_page.h"
#include "lib/base/arithmetic.h"
#include "lib/rules/evaluator.h"

/* Around the requests, this much is loaded for holds before them and for work that goes on. */
#define MARGIN_NS (5 * NS_PER_SECOND)

enum {
	LAST,
	SINCE,
	UNTIL,
	FILTER,
	TRACE,
	ALL,
	JSON,
	SOURCE_MAPS,
	CONTROL
};

static const struct option_spec options[] = {
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[FILTER] = { 0, "filter", "EXPR", "explain the slowest span that matches, as in 'error'" },
	[TRACE] = { 0, "trace", "ID", "explain the request with this trace id or prefix" },
	[ALL] = { 0, "all", NULL, "sum the causes of all requests; compare slow ones" },
	[JSON] = { 0, "json", NULL, "print JSON, with full trace ids" },
	[SOURCE_MAPS] = SOURCE_MAPS_OPTION,
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

struct why {
	struct explanation_visitor visitor;
	struct event_filter of_trace, of_times;
	struct span_times times; /* with --all: the parts of `loaded` that are needed */
	struct search search;
	struct time_window window, loaded;
	struct explain_query query;
	const char *trace, *source_maps_dir;
	bool is_all, is_json, has_found;

	struct ranking slowest;
	struct summary_request any_slice;
	struct loader loader;
	struct overview overview;
};

static void visit(struct explanation_visitor *visitor, struct explanation *explanation,
		  const struct summary_request *request, bool is_match)
{
	struct why *why = CONTAINER_OF(visitor, struct why, visitor);

	progress_clear(&why->loader.progress);
	if (why->is_all)
		overview_add(&why->overview, explanation, request, is_match);
	/* Each host has its own trace of one name. */
	else if (!why->has_found)
		print_explanation(explanation, request, why->is_json);
	why->has_found |= is_match || !why->is_all;
}

static bool is_of_trace(struct event_filter *filter, const struct event *event)
{
	return trace_choice_has(CONTAINER_OF(filter, struct why, of_trace)->loader.trace, event);
}

static void load_trace(struct why *why, const char *trace)
{
	why->loader.keeps_neighbours = true;
	loader_choose_trace(&why->loader, trace);
	why->query.traces = &why->of_trace;
	why->search.window = SUMMARY_ALL_TIME;
}

/* Loads what lies around the requests that start from `first_ns` to `last_ns`. */
static void load_around(struct why *why, int64_t first_ns, int64_t last_ns)
{
	int64_t reach_ns = saturating_sum(why->slowest.rows->dur_ns, MARGIN_NS);

	why->loaded = TIME_WINDOW_ALL;
	why->loaded.since_ns = MAX(first_ns, INT64_MIN + MARGIN_NS) - MARGIN_NS;
	why->loaded.until_ns = saturating_sum(last_ns, reach_ns);
	loader_set_window(&why->loader, &why->loaded, false);
	why->search.window = (struct summary_window){ why->loaded.since_ns, why->loaded.until_ns };
}

static bool is_of_times(struct event_filter *filter, const struct event *event)
{
	return event->kind == EVENT_PROPERTY ||
	       span_times_meet(&CONTAINER_OF(filter, struct why, of_times)->times,
			       (struct span_time){ 0, event->ts_ns,
						   saturating_sum(event_end_ns(event), 1) });
}

/* Loads what lies around the window, and around the rest of its traces. */
static int load_all(struct why *why, struct error *error)
{
	struct summary_window window = why->query.window;
	struct span_times *times = &why->times;

	load_around(why, window.since_ns, window.until_ns);
	if (why->query.slice || !why->window.is_given)
		return 0;

	struct summary_window around = why->search.window;

	why->search.window = window;

	int err = search_skewed(&why->search, around, MARGIN_NS, times, error);

	span_times_add_time(times, (struct span_time){ 0, around.since_ns, around.until_ns });
	span_times_sort(times);
	why->loaded.since_ns = times->items[0].start_ns;
	why->loaded.until_ns = times->items[times->count - 1].end_ns;
	why->search.window = (struct summary_window){ why->loaded.since_ns, why->loaded.until_ns };
	if (times->count > 1) {
		why->search.times = times;
		loader_set_filter(&why->loader, &why->of_times);
	}
	return err;
}

/* Searches as `traced find` does, to learn what to load. `*id` is for the caller to free. */
static int choose(struct why *why, char **id, struct error *error)
{
	if (why->trace) {
		load_trace(why, why->trace);
		why->query.takes_outermost = !why->query.filter && !why->window.is_given;
		return 0;
	}

	int err = search_slowest(&why->search, why->query.filter, NULL, &why->slowest, error);
	const struct summary_request *row = why->slowest.rows;

	if (err || !why->slowest.count)
		return err;
	if (!row->trace.len)
		why->query.slice = why->is_all ? &why->any_slice : row;
	if (why->is_all)
		return load_all(why, error);
	if (row->trace.len)
		load_trace(why, *id = must_format("%.*s", STR_ARG(row->trace)));
	else
		load_around(why, row->start_ns, row->start_ns);
	return 0;
}

static int explain(struct why *why, struct error *error)
{
	struct labeller labeller;

	labeller_init(&labeller, timeline_track_table(why->loader.timeline));
	why->query.takes_others = why->is_all && expression_has_durations(why->query.filter);
	why->query.skips_skewed = why->is_all && !why->trace;
	why->overview = (struct overview){ .labeller = &labeller,
					   .matches_are_slow = why->query.takes_others,
					   .records.scratch_dir = why->loader.scratch_dir };
	progress_show(&why->loader.progress, "explaining");

	int err = explain_timeline(&why->query, why->loader.timeline, &labeller, &why->visitor);

	if (!err)
		err = overview_finish(&why->overview);
	progress_clear(&why->loader.progress);
	if (!err && why->is_all && why->has_found)
		print_overview(&why->overview, why->is_json);
	overview_free(&why->overview);
	labeller_free(&labeller);
	return loader_check_scratch(&why->loader, err, error);
}

static int find_and_explain(struct why *why, struct error *error)
{
	char *id = NULL;
	int err = search_open(&why->search, error);

	loader_init(&why->loader);
	why->loader.source_maps_dir = why->source_maps_dir;
	why->query.scratch_dir = why->loader.scratch_dir;
	if (!err)
		err = search_save_pipes(&why->search, error);
	if (!err)
		err = search_set_window(&why->search, &why->window, error);
	why->query.window = why->search.window;
	if (!err)
		err = choose(why, &id, error);

	bool has_any = !err && (why->trace || why->slowest.count);

	if (has_any)
		err = search_load(&why->search, &why->loader, error);
	search_close(&why->search);
	if (has_any && !err)
		err = explain(why, error);
	loader_free(&why->loader);
	ranking_free(&why->slowest);
	span_times_free(&why->times);
	free(id);
	return err;
}

static enum exit_status run_why(const struct arguments *arguments)
{
	struct why why = { .visitor = { visit },
			   .of_trace = { is_of_trace },
			   .of_times = { is_of_times },
			   .search = { .inputs = arguments->operands,
				       .input_count = arguments->operand_count,
				       .control_path = arguments_get(arguments, CONTROL),
				       .takes_repeats = true },
			   .trace = arguments_get(arguments, TRACE),
			   .source_maps_dir = arguments_get(arguments, SOURCE_MAPS),
			   .is_all = arguments_get(arguments, ALL),
			   .is_json = arguments_get(arguments, JSON),
			   .slowest.limit = 1 };
	struct expression *filter = NULL;
	struct error error;

	if (why.search.input_count && why.search.control_path)
		return usage_error(arguments, "give files to read or --control, not both");
	if (options_read_window(arguments, &why.window, &error) ||
	    options_read_filter(arguments, &filter, &error))
		return usage_failed(arguments, &error);
	if (!why.search.input_count && !why.trace && !why.window.is_given)
		time_window_default(&why.window);
	why.query.filter = filter;

	int err = find_and_explain(&why, &error);

	expression_free(filter);
	if (err)
		return command_failed(&error);
	if (!why.has_found)
		log_no_requests(&why.window, filter);
	return why.has_found ? EXIT_DONE : EXIT_FAILED;
}

const struct command why_command = {
	.name = "why",
	.operands = "[INPUT...]",
	.summary = "Explain why a request was slow",
	.details = "It names the functions, calls and other requests that took the time. Without\n"
		   "--trace, it explains the first request that 'traced find' would list.\n"
		   "An INPUT is a trace file, or a directory that the daemon writes to. With no\n"
		   "INPUT, the command asks the running daemon for the last 5 minutes, unless you\n"
		   "give a window (--last, --since, --until) or --trace.\n",
	.example = "traced why --trace 4bf92f3577b34da6",
	.options = options,
	.run = run_why,
};
