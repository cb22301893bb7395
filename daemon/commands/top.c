#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/cli/options.h"
#include "daemon/control/client.h"
#include "daemon/query/recent_past.h"
#include "daemon/terminal/terminal.h"
#include "daemon/terminal/top_page.h"
#include "lib/base/units.h"
#include "lib/search/slowest_requests.h"

#define DEFAULT_LAST_NS (30 * NS_PER_SECOND)
#define REFRESH_NS NS_PER_SECOND
/* Under heavy load it refreshes less often, and so takes at most this share of a core. */
#define REST_PER_WORK 4
#define PIPED_COLUMNS 200
#define PIPED_ROWS 50
#define MAX_REQUESTS 10

enum {
	LAST,
	FILTER,
	TREE,
	CONTROL
};

static const struct option_spec options[] = {
	[LAST] = { 0, "last", "DURATION", "the time that the figures cover (default: 30s)" },
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

struct top {
	const char *control_path;
	int64_t last_ns;
	struct filtering filtering;
};

/* One page's figures, and the loader that they refer to. */
struct reading {
	struct loader loader;
	struct top_view view;
};

static struct writer *open_requests(struct writer_context context)
{
	context.sink = &CONTAINER_OF(context.sink, struct top_view, stats)->requests;
	return slowest_requests_open(context);
}

/* Free the reading even after a failure. */
static int take_reading(const struct top *top, struct reading *reading, struct error *error)
{
	struct loader *loader = &reading->loader;
	struct top_view *view = &reading->view;
	struct export_file file = {
		.format = &stats_format, .fd = -1, .sink = &view->stats, .open_index = open_requests
	};
	struct export_route route = { .files = &file, .file_count = 1 };
	struct recent_past past;

	*view = (struct top_view){ .totals = &loader->totals,
				   .catalog = &loader->catalog,
				   .requests.limit = MAX_REQUESTS };
	loader_init(loader);
	loader->progress = (struct progress){ 0 };

	int err = recent_past_open(&past, top->control_path, error);

	past.filtering.output_rules = &top->filtering.config->rules;
	if (!err)
		err = recent_past_find(&past, past.now_ns - top->last_ns, INT64_MAX, error);
	if (!err)
		err = recent_past_load(&past, loader, error);
	if (!err)
		err = loader_export(loader, &past.filtering, &route, error);
	if (!err)
		err = client_ask(top->control_path, client_request("status"), &view->status, error);
	totals_add_source_counts(&loader->totals, &loader->source_counts, &loader->catalog);
	view->now_ns = past.now_ns;
	view->length_ns = MAX(MIN(top->last_ns, past.now_ns - past.window.kept_since_ns), 0);
	recent_past_free(&past);
	return err;
}

static void free_reading(struct reading *reading)
{
	json_object_put(reading->view.status);
	ranking_free(&reading->view.requests);
	stats_free(&reading->view.stats);
	loader_free(&reading->loader);
}

static int print_once(const struct top *top, struct error *error)
{
	struct buffer page = { 0 };
	struct reading reading;
	int err = take_reading(top, &reading, error);

	if (!err)
		top_page_append(&page, &reading.view, PIPED_COLUMNS, PIPED_ROWS, "");
	fwrite(buffer_str(&page).data, 1, page.len, stdout);
	buffer_free(&page);
	free_reading(&reading);
	return err;
}

static enum terminal_wish show_until(struct terminal *terminal, const struct top_view *view,
				     int64_t until_ns)
{
	enum terminal_wish wish = TERMINAL_REDRAW;
	struct buffer page = { 0 };

	while (wish == TERMINAL_REDRAW) {
		page.len = 0;
		top_page_append(&page, view, terminal->columns, terminal->rows, TERMINAL_HEADING);
		terminal_draw(terminal, buffer_str(&page));
		wish = terminal_wait(
			terminal, (int)(MAX(until_ns - clock_ns(CLOCK_MONOTONIC), 0) / NS_PER_MS));
	}
	buffer_free(&page);
	return wish;
}

static int watch(const struct top *top, struct error *error)
{
	enum terminal_wish wish = TERMINAL_NEXT_PAGE;
	struct terminal terminal;
	int err = 0;

	terminal_open(&terminal);
	while (!err && wish != TERMINAL_QUIT) {
		int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
		struct reading reading;

		terminal_forget_messages(&terminal);
		err = take_reading(top, &reading, error);
		if (!err)
			wish = show_until(
				&terminal, &reading.view,
				start_ns + MAX(REFRESH_NS,
					       REST_PER_WORK *
						       (clock_ns(CLOCK_MONOTONIC) - start_ns)));
		free_reading(&reading);
	}
	terminal_close(&terminal);
	return err;
}

static enum exit_status show_top(const struct arguments *arguments)
{
	const char *last = arguments_get(arguments, LAST);
	struct top top = { arguments_get(arguments, CONTROL), DEFAULT_LAST_NS, { 0 } };

	if (last && (!parse_duration(str_of(last), &top.last_ns) || !top.last_ns))
		return usage_error(arguments,
				   "--last takes a duration such as 10s or 5m, not \"%s\"", last);

	enum exit_status status = options_read_rules(arguments, NULL, NULL, &top.filtering);
	struct error error;

	if (!status && (isatty(STDOUT_FILENO) ? watch : print_once)(&top, &error))
		status = command_failed(&error);
	filtering_free(&top.filtering);
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch the daemon's sources, slowest requests and busiest functions",
	.details =
		"Press q to quit. If the output is not a terminal, it prints one page and exits.\n",
	.example = "traced top --last 10s --filter \"cat == 'http'\"",
	.options = options,
	.run = show_top,
};
