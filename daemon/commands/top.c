#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/cli/client.h"
#include "daemon/query/recent_past.h"
#include "daemon/query/summary.h"
#include "daemon/query/top_page.h"
#include "daemon/terminal/terminal.h"
#include "lib/base/units.h"

#define DEFAULT_LAST_NS (30 * NS_PER_SECOND)
#define REFRESH_NS NS_PER_SECOND
/* Under heavy load it refreshes less often, and so takes at most this share of a core. */
#define REST_PER_WORK 4
#define PIPED_COLUMNS 200
#define PIPED_ROWS 50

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

/* Free the view either way. */
static bool look(const struct top *top, struct top_view *view)
{
	struct recent_past past;

	*view = (struct top_view){ 0 };
	loader_init(&view->loader);
	view->loader.progress = (struct progress){ 0 };

	bool is_seen = recent_past_open(&past, top->control_path) &&
		       recent_past_find(&past, past.now_ns - top->last_ns, INT64_MAX) &&
		       recent_past_load(&past, &view->loader);

	past.filtering.output_rules = &top->filtering.config->rules;
	is_seen = is_seen && summary_gather(&view->loader, &past.filtering, &view->stats) &&
		  (view->status = client_ask(top->control_path, client_request("status")));
	totals_add_source_counts(&view->loader.totals, &view->loader.source_counts,
				 &view->loader.catalog);
	view->now_ns = past.now_ns;
	view->length_ns = MAX(MIN(top->last_ns, past.now_ns - past.window.kept_since_ns), 0);
	recent_past_free(&past);
	return is_seen;
}

static void free_view(struct top_view *view)
{
	json_object_put(view->status);
	stats_free(&view->stats);
	loader_free(&view->loader);
}

static bool print_once(const struct top *top)
{
	struct buffer page = { 0 };
	struct top_view view;
	bool is_seen = look(top, &view);

	if (is_seen)
		top_page_append(&page, &view, PIPED_COLUMNS, PIPED_ROWS, "");
	fwrite(buffer_str(&page).data, 1, page.len, stdout);
	buffer_free(&page);
	free_view(&view);
	return is_seen;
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

static bool watch(const struct top *top)
{
	enum terminal_wish wish = TERMINAL_NEXT_PAGE;
	struct terminal terminal;
	bool is_seen = true;

	terminal_open(&terminal);
	while (is_seen && wish != TERMINAL_QUIT) {
		int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
		struct top_view view;

		terminal_forget_messages(&terminal);
		if ((is_seen = look(top, &view)))
			wish = show_until(
				&terminal, &view,
				start_ns + MAX(REFRESH_NS,
					       REST_PER_WORK *
						       (clock_ns(CLOCK_MONOTONIC) - start_ns)));
		free_view(&view);
	}
	terminal_close(&terminal);
	return is_seen;
}

static enum exit_status show_top(const struct arguments *arguments)
{
	const char *last = arguments_get(arguments, LAST);
	struct top top = { arguments_get(arguments, CONTROL), DEFAULT_LAST_NS, { 0 } };

	if (last && (!parse_duration(str_of(last), &top.last_ns) || !top.last_ns))
		return usage_error(arguments,
				   "--last takes a duration such as 10s or 5m, not \"%s\"", last);

	enum exit_status status = filtering_init(&top.filtering, arguments, NULL, NULL);

	if (!status && !(isatty(STDOUT_FILENO) ? watch : print_once)(&top))
		status = EXIT_FAILED;
	filtering_free(&top.filtering);
	return status;
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch a running daemon's sources, slowest slices and hottest functions",
	.details = "q quits. When piped, it prints one page.\n",
	.example = "traced top --last 10s --filter \"cat == 'http'\"",
	.options = options,
	.run = show_top,
};
