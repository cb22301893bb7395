#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/query/viewable.h"
#include "daemon/viewers/browser.h"
#include "daemon/viewers/trace_server.h"
#include "lib/base/alloc.h"

#define DEFAULT_TIMEOUT_NS (2 * NS_PER_MINUTE)
/* Time enough to log in once more. */
#define DEFAULT_SSH_TIMEOUT_NS (5 * NS_PER_MINUTE)
#define CHECK_EVERY_MS 100

enum {
	IN,
	VIEWER_URL,
	PORT,
	TIMEOUT,
	NO_BROWSER,
	FILTER,
	TRACE,
	LAST,
	SINCE,
	UNTIL,
	SAMPLE_TYPE,
	SOURCE_MAPS,
	CONTROL
};

static const struct option_spec options[] = {
	[IN] = { 0, "in", "VIEWER", "perfetto, speedscope or firefox (default: by suffix)" },
	[VIEWER_URL] = { 0, "viewer-url", "URL", "the address of a self-hosted viewer" },
	[PORT] = { 0, "port", "PORT", "the port to serve on (default: 9001 for Perfetto)" },
	[TIMEOUT] = { 0, "timeout", "DURATION",
		      "wait this long for the viewer (default: 2m; SSH: 5m)" },
	[NO_BROWSER] = { 0, "no-browser", NULL, "only print the link" },
	[FILTER] = { 0, "filter", "EXPR", "show only events that match, such as 'dur > 1ms'" },
	[TRACE] = TRACE_OPTION,
	[LAST] = LAST_OPTION,
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[SAMPLE_TYPE] = SAMPLE_TYPE_OPTION,
	[SOURCE_MAPS] = SOURCE_MAPS_OPTION,
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

struct plan {
	struct selection selection;
	struct site site;
	uint16_t port;
	int64_t timeout_ns;
};

static const char *first_input(const struct arguments *arguments)
{
	return arguments->operand_count ? arguments->operands[0] : "trace";
}

static enum exit_status refuse_viewer(const struct arguments *arguments, const char *name)
{
	struct buffer list = { 0 };

	viewer_list(&list);

	enum exit_status status = usage_error(
		arguments, "unknown viewer \"%s\"; the viewers are %s", name, list.data);

	buffer_free(&list);
	return status;
}

static const char *url_of(const struct arguments *arguments, const struct viewer *viewer)
{
	const char *given = arguments_get(arguments, VIEWER_URL),
		   *usual = getenv(viewer->url_variable);

	if (given)
		return given;
	return usual && *usual ? usual : viewer->default_url;
}

static int read_port(const char *text, uint16_t *port, struct error *error)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || number > UINT16_MAX)
		return error_set(error, -EINVAL, "--port takes a number up to 65535, not \"%s\"",
				 text);
	*port = (uint16_t)number;
	return 0;
}

static int read_options(const struct arguments *arguments, const struct viewer *viewer,
			struct plan *plan, struct error *error)
{
	const char *port = arguments_get(arguments, PORT);
	const char *timeout = arguments_get(arguments, TIMEOUT);
	int err = site_init(&plan->site, viewer, url_of(arguments, viewer), error);

	plan->port = viewer->only_port;
	plan->timeout_ns = browser_is_beyond_ssh() ? DEFAULT_SSH_TIMEOUT_NS : DEFAULT_TIMEOUT_NS;
	if (err || (err = options_read_selection(arguments, &plan->selection, error)))
		return err;
	if (timeout &&
	    (!parse_duration(str_of(timeout), &plan->timeout_ns) || plan->timeout_ns <= 0))
		return error_set(error, -EINVAL,
				 "--timeout takes a duration such as 30s, not \"%s\"", timeout);
	return port ? read_port(port, &plan->port, error) : 0;
}

static int take_port(const struct plan *plan, struct trace_server *trace_server,
		     struct error *error)
{
	const struct viewer *viewer = plan->site.viewer;
	int err = trace_server_listen(trace_server, plan->port);

	if (err)
		error_set(error, err, "cannot listen on 127.0.0.1:%u: %s", plan->port,
			  strerror(-err));
	if (!viewer->only_port)
		return err;
	if (err == -EADDRINUSE && plan->port == viewer->only_port)
		error_set(
			error, err,
			"%s\n%s fetches from no other port by default; stop what holds it, such as "
			"trace_processor or another 'traced open', or give --port or --in",
			error->text, viewer->title);
	if (!err && trace_server->port != viewer->only_port)
		log_info("%s fetches from a port other than %u only with its flag \"%s\" enabled",
			 viewer->title, viewer->only_port, viewer->port_flag);
	return err;
}

/* Returns the browser's process, or 0. */
static pid_t announce(const struct arguments *arguments, const struct plan *plan,
		      const struct trace_server *trace_server)
{
	char *link = site_link(&plan->site, trace_server->port, trace_server->path);
	pid_t browser = 0;

	log_info("waiting up to %s for %s to fetch the trace",
		 format_duration(plan->timeout_ns).text, plan->site.viewer->title);
	if (browser_is_beyond_ssh()) {
		char *command = browser_forwarding_command(trace_server->port);

		log_info(
			"run this on the machine that has your browser, then open the link there:");
		puts(command);
		free(command);
	}
	puts(link);
	fflush(stdout);
	if (!browser_is_beyond_ssh() && !arguments_get(arguments, NO_BROWSER))
		browser = browser_launch(link);
	free(link);
	return browser;
}

static int serve(const struct arguments *arguments, const struct plan *plan,
		 struct trace_server *trace_server, int file, struct error *error)
{
	const struct viewer *viewer = plan->site.viewer;
	char *name = viewer_file_name(viewer, first_input(arguments));
	int err = trace_server_start(trace_server, file, name, plan->site.origin);

	free(name);
	if (err)
		return error_set(error, err, "cannot serve the trace: %s", strerror(-err));

	pid_t browser = announce(arguments, plan, trace_server);
	int64_t start_ns = clock_ns(CLOCK_BOOTTIME);

	/* A transfer that has begun may finish, however slow the tunnel. */
	while (!trace_server->delivered &&
	       (trace_server->transfers ||
		clock_ns(CLOCK_BOOTTIME) - start_ns < plan->timeout_ns)) {
		trace_server_run(trace_server, CHECK_EVERY_MS);
		browser_check(&browser);
	}
	if (!trace_server->delivered)
		return error_set(error, -ETIMEDOUT,
				 "%s did not fetch the trace within %s; --timeout allows longer",
				 viewer->title, format_duration(plan->timeout_ns).text);
	log_info("sent %s to %s", format_size(trace_server->file_bytes).text, viewer->title);
	return 0;
}

static int show(const struct arguments *arguments, struct plan *plan, struct filtering *filtering,
		struct error *error)
{
	struct trace_server trace_server;
	/* The port comes first, so that no long conversion is wasted. */
	int err = take_port(plan, &trace_server, error);
	int file = err ? err : viewable_open(plan->site.viewer, &plan->selection, filtering, error);

	err = file < 0 ? file : serve(arguments, plan, &trace_server, file, error);
	trace_server_close(&trace_server);
	if (file >= 0)
		close(file);
	return err;
}

static enum exit_status open_trace(const struct arguments *arguments)
{
	const char *name = arguments_get(arguments, IN);
	const struct viewer *viewer =
		name ? viewer_named(name) : viewer_of_path(first_input(arguments));

	if (!viewer)
		return refuse_viewer(arguments, name);

	struct plan plan;
	struct filtering filtering;
	struct error error;

	if (read_options(arguments, viewer, &plan, &error)) {
		site_free(&plan.site);
		return usage_failed(arguments, &error);
	}

	enum exit_status status = options_read_rules(arguments, NULL, NULL, &filtering);

	if (!status && show(arguments, &plan, &filtering, &error))
		status = command_failed(&error);
	filtering_free(&filtering);
	site_free(&plan.site);
	return status;
}

const struct command open_command = {
	.name = "open",
	.operands = "[INPUT...]",
	.summary = "Show a trace in Perfetto, speedscope or the Firefox Profiler",
	.details =
		"It prints a link and starts $BROWSER or xdg-open. Over SSH, it prints the\n"
		"command that forwards the port instead. The trace is served once, on loopback,\n"
		"and only to the viewer's origin. To use self-hosted viewers, set\n"
		"TRACED_PERFETTO_URL, TRACED_SPEEDSCOPE_URL or TRACED_FIREFOX_URL.\n"
		"An INPUT is a trace file, or a directory that the daemon writes to. With no\n"
		"INPUT, the command asks the running daemon for the last 5 minutes, unless you\n"
		"give a window (--last, --since, --until) or --trace.\n",
	.example = "traced open trace.json.gz --in speedscope",
	.options = options,
	.run = open_trace,
};
