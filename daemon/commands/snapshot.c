#include <errno.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/query/joined_past.h"
#include "daemon/terminal/wall_time.h"

enum {
	OUTPUT,
	LAST,
	FROM,
	TO,
	SINCE,
	UNTIL,
	FILTER,
	TREE,
	KEEP_TRACE,
	TRACE,
	FORMAT,
	CONTROL
};

static const struct option_spec options[] = {
	[OUTPUT] = OUTPUT_OPTION,
	[LAST] = { 0, "last", "DURATION", "how far back to go (default: 5m; all with --trace)" },
	[FROM] = { 0, "from", "TIME", "start with the events that arrived at this time" },
	[TO] = { 0, "to", "TIME", "end with those that arrived by then (default: now)" },
	[SINCE] = SINCE_OPTION,
	[UNTIL] = UNTIL_OPTION,
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[KEEP_TRACE] = KEEP_TRACE_OPTION,
	[TRACE] = TRACE_OPTION,
	[FORMAT] = FORMAT_OPTION("format"),
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

struct snapshot {
	int64_t from_ns, to_ns;
	struct selection selection; /* used instead, unless it goes by arrival */
	struct targets targets;
	struct filtering filtering;
	struct recent_past past;
	struct joined_past joined;
};

static int read_window(struct snapshot *snapshot, const struct arguments *arguments, int64_t now_ns,
		       struct error *error)
{
	struct window_text text = { .last = arguments_get(arguments, LAST),
				    .since = arguments_get(arguments, FROM),
				    .until = arguments_get(arguments, TO),
				    .is_from_to = true };
	struct time_window window;

	if (text.until && output_format_named(str_of(text.until)))
		return error_set(error, -EINVAL, "--to ends the window here; write --format %s",
				 text.until);

	int err = time_window_parse(&window, text, now_ns, error);

	if (err)
		return err;
	time_window_default(&window);
	snapshot->from_ns = MAX(window.since_ns, 0);
	snapshot->to_ns = window.until_ns;
	if (snapshot->from_ns >= MIN(snapshot->to_ns, now_ns + 1))
		return error_set(error, -EINVAL, "--from is %s, which is not before %s",
				 wall_time_format(snapshot->from_ns).text,
				 snapshot->to_ns < now_ns ? "--to" : "now");
	return 0;
}

static int check_kept(const struct snapshot *snapshot, struct error *error)
{
	int64_t kept_since_ns = snapshot->joined.older.kept_since_ns;

	if (kept_since_ns > snapshot->to_ns)
		return error_set(
			error, -ERANGE,
			"the window from %s to %s lies before what is kept, which starts at %s",
			wall_time_format(snapshot->from_ns).text,
			wall_time_format(snapshot->to_ns).text,
			wall_time_format(kept_since_ns).text);
	if (kept_since_ns > snapshot->from_ns)
		log_warning("the window reaches past what is kept, which starts at %s",
			    wall_time_format(kept_since_ns).text);
	return 0;
}

static int find_window(struct snapshot *snapshot, const struct arguments *arguments,
		       struct error *error)
{
	struct recent_past *past = &snapshot->past;
	int err = recent_past_open(past, arguments_get(arguments, CONTROL), error);

	/* Arrival times are on the daemon's clock, which may have been set since ours was read. */
	if (!err && !arguments_get(arguments, FROM))
		err = read_window(snapshot, arguments, past->now_ns, error);
	if (!err)
		err = recent_past_find(past, snapshot->from_ns, snapshot->to_ns, error);
	if (err)
		return err;
	joined_past_find(&snapshot->joined, past, snapshot->from_ns, snapshot->to_ns);
	return check_kept(snapshot, error);
}

static int save_window(struct snapshot *snapshot, struct loader *loader, struct error *error)
{
	struct recent_past *past = &snapshot->past;
	struct filtering *filtering = &snapshot->filtering;
	uint64_t count;
	int err;

	if (joined_past_needs_files(&snapshot->joined)) {
		err = joined_past_load(&snapshot->joined, loader, error);
	} else {
		/* The daemon's rules and the command's then run in one pass. */
		past->filtering.output_rules = &filtering->config->rules;
		filtering = &past->filtering;
		err = recent_past_load(past, loader, error);
	}
	if (!err)
		err = targets_write(&snapshot->targets, loader, filtering, &count, error);
	if (!err)
		log_info("%s event%s from %s to %s", format_count(count).text, plural_s(count),
			 wall_time_format(snapshot->from_ns).text,
			 wall_time_format(MIN(snapshot->to_ns, past->now_ns)).text);
	return err;
}

static bool goes_by_arrival(const struct arguments *arguments)
{
	if (arguments_get(arguments, SINCE) || arguments_get(arguments, UNTIL))
		return false;
	return !arguments_get(arguments, TRACE) || arguments_get(arguments, LAST) ||
	       arguments_get(arguments, FROM) || arguments_get(arguments, TO);
}

static int read_times(struct snapshot *snapshot, const struct arguments *arguments,
		      struct error *error)
{
	if (goes_by_arrival(arguments))
		return read_window(snapshot, arguments, clock_ns(CLOCK_REALTIME), error);
	if (arguments_get(arguments, FROM) || arguments_get(arguments, TO))
		return error_set(
			error, -EINVAL,
			"--from and --to go by arrival, and --since and --until by the events' own times; give one pair");
	return options_read_selection(arguments, &snapshot->selection, error);
}

static int save_by_arrival(struct snapshot *snapshot, const struct arguments *arguments,
			   struct loader *loader, struct error *error)
{
	int err = find_window(snapshot, arguments, error);

	loader_choose_trace(loader, arguments_get(arguments, TRACE));
	return err ? err : save_window(snapshot, loader, error);
}

static int save_selection(struct snapshot *snapshot, struct loader *loader, struct error *error)
{
	struct selection *selection = &snapshot->selection;
	uint64_t count;

	if (!selection->trace)
		time_window_default(&selection->window);

	int err = selection_load(selection, loader, error);

	if (!err)
		err = targets_write(&snapshot->targets, loader, &snapshot->filtering, &count,
				    error);
	if (!err)
		log_info("%s event%s %s", format_count(count).text, plural_s(count),
			 selection->window.is_given ? time_window_format(&selection->window).text
						    : "of the trace");
	return err;
}

static enum exit_status take_snapshot(const struct arguments *arguments)
{
	struct snapshot snapshot = { 0 };
	enum exit_status status = options_read_rules(arguments, NULL, NULL, &snapshot.filtering);
	struct loader loader;
	struct error error;

	if (!status && (read_times(&snapshot, arguments, &error) ||
			options_read_targets(arguments, OUTPUT, FORMAT, &snapshot.targets, &error)))
		status = usage_failed(arguments, &error);
	loader_init(&loader);
	loader.is_private = true;
	if (!status &&
	    (targets_prepare(&snapshot.targets, &error) ||
	     (goes_by_arrival(arguments) ? save_by_arrival(&snapshot, arguments, &loader, &error)
					 : save_selection(&snapshot, &loader, &error))))
		status = command_failed(&error);
	loader_free(&loader);
	joined_past_free(&snapshot.joined);
	recent_past_free(&snapshot.past);
	filtering_free(&snapshot.filtering);
	targets_free(&snapshot.targets);
	return status;
}

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Save the daemon's recent events in one file",
	.details = "--since and --until select events by their own times, as 'traced find' shows\n"
		   "them. --last, --from and --to select events by when they reached the daemon,\n"
		   "which can be seconds later.\n"
		   "Slices that rotation cut are joined, and slices that are still open are\n"
		   "included. The daemon still writes all the events to its own files.\n",
	.operand_hint = "name the file to write with -o",
	.example = "traced snapshot --since 03:11:30 --until 03:13 -o slow.pftrace",
	.options = options,
	.run = take_snapshot,
};
