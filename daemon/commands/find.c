#include "daemon/base/clock.h"
#include "daemon/cli/options.h"
#include "daemon/query/search_slowest.h"
#include "daemon/terminal/printing.h"
#include "daemon/terminal/request_rows.h"

enum {
	LAST,
	SINCE,
	UNTIL,
	FILTER,
	TRACE,
	TOP,
	JSON,
	CONTROL
};

static const struct option_spec options[] = {
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[FILTER] = { 0, "filter", "EXPR", "list the spans that match, such as 'error'" },
	[TRACE] = TRACE_OPTION,
	[TOP] = { 0, "top", "N", "how many rows to show (default: 20)" },
	[JSON] = { 0, "json", NULL, "print JSON, with full trace ids" },
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

static void print_rows(const struct ranking *ranking, bool is_json)
{
	if (is_json) {
		struct json_object *rows = json_object_new_array();

		for (size_t i = 0; i < ranking->count; i++)
			json_object_array_add(rows, request_as_json(&ranking->rows[i]));
		print_json(rows);
	} else if (ranking->count) {
		struct buffer table = { 0 };

		append_request_table(&table, ranking->rows, ranking->count,
				     clock_ns(CLOCK_REALTIME));
		print_page(&table);
	}
}

static enum exit_status find(const struct arguments *arguments)
{
	const char *trace = arguments_get(arguments, TRACE);
	struct search search = { .inputs = arguments->operands,
				 .input_count = arguments->operand_count,
				 .control_path = arguments_get(arguments, CONTROL),
				 .takes_repeats = true };
	struct expression *filter = NULL;
	struct ranking ranking = { 0 };
	struct time_window window;
	struct error error;

	if (search.input_count && search.control_path)
		return usage_error(arguments, "give files to read or --control, not both");
	if (options_read_window(arguments, &window, &error) ||
	    options_read_row_count(arguments_get(arguments, TOP), false, &ranking.limit, &error) ||
	    options_read_filter(arguments, &filter, &error))
		return usage_failed(arguments, &error);
	if (!search.input_count && !trace && !window.is_given)
		time_window_default(&window);

	int err = search_open(&search, &error);

	if (!err)
		err = search_set_window(&search, &window, &error);
	if (!err)
		err = search_slowest(&search, filter, trace, &ranking, &error);
	if (!err)
		print_rows(&ranking, arguments_get(arguments, JSON));
	if (!err && !ranking.count)
		log_no_requests(&window, filter);
	search_close(&search);
	ranking_free(&ranking);
	expression_free(filter);
	return err ? command_failed(&error) : EXIT_DONE;
}

const struct command find_command = {
	.name = "find",
	.operands = "[INPUT...]",
	.summary = "List the slowest requests, or the spans that match a filter",
	.details = "An INPUT is a trace file, or a directory that the daemon writes to. With no\n"
		   "INPUT, the command asks the running daemon for the last 5 minutes, unless you\n"
		   "give a window (--last, --since, --until) or --trace.\n",
	.example = "traced find --since 03:10 --until 03:15",
	.options = options,
	.run = find,
};
