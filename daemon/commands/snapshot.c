/* The spool knows when each event arrived, and is read first. Only what is older comes from
 * finished files: the spool's part is then written as one more of those, so that reading them all
 * joins the slices that rotation cut. */
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/cli/client.h"
#include "daemon/outputs/file_names.h"
#include "daemon/query/older_files.h"
#include "daemon/query/recent_past.h"
#include "daemon/query/targets.h"
#include "daemon/terminal/wall_time.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

#define DEFAULT_LAST_NS (5 * NS_PER_MINUTE)
/* An event that ends further than this from when its file was open is on a clock of its own. */
#define MAX_CLOCK_GAP_NS (10 * NS_PER_MINUTE)
/* A time of day for --to that is at most this far before --from is a slip, not the next day. */
#define MAX_SWAP_NS (60 * NS_PER_MINUTE)

enum {
	OUTPUT,
	LAST,
	FROM,
	TO,
	FILTER,
	TREE,
	FORMAT,
	CONTROL
};

static const struct option_spec options[] = {
	[OUTPUT] = OUTPUT_OPTION,
	[LAST] = { 0, "last", "DURATION", "how far back to go (default: 5m)" },
	[FROM] = { 0, "from", "TIME", "start here instead: 03:12, or '2027-01-02 03:12:30'" },
	[TO] = { 0, "to", "TIME", "end here (default: now)" },
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[FORMAT] = FORMAT_OPTION("format"),
	[CONTROL] = CONTROL_OPTION,
	{ 0 },
};

struct snapshot {
	struct event_filter
		event_filter; /* for finished files, which do not say when an event arrived */
	int64_t from_ns, to_ns;
	struct targets targets;
	struct filtering filtering;
	struct recent_past past;
	struct older_files older;
};

/* Returns NULL, or what is wrong, to be freed. */
static char *read_window(struct snapshot *snapshot, const struct arguments *arguments,
			 int64_t now_ns)
{
	const char *last = arguments_get(arguments, LAST), *from = arguments_get(arguments, FROM),
		   *to = arguments_get(arguments, TO), *bad_time = NULL;
	int64_t last_ns = DEFAULT_LAST_NS;

	snapshot->to_ns = INT64_MAX;
	if (last && from)
		return must_strdup("give --last or --from, not both");
	if (last && (!parse_duration(str_of(last), &last_ns) || !last_ns))
		return must_format("--last takes a duration such as 30s or 5m, not \"%s\"", last);
	if (from && !wall_time_parse(from, now_ns, &snapshot->from_ns))
		bad_time = from;
	else if (to &&
		 !wall_time_parse(to, from ? snapshot->from_ns + NS_PER_DAY - MAX_SWAP_NS : now_ns,
				  &snapshot->to_ns))
		bad_time = to;
	if (bad_time && output_format_named(str_of(bad_time)))
		return must_format("--to ends the window here; write --format %s", bad_time);
	if (bad_time)
		return must_format(
			"\"%s\" is no time; write 03:12, 03:12:30 or '2027-01-02 03:12', with Z or +01:00 for another zone",
			bad_time);
	if (!from)
		snapshot->from_ns = MAX(MIN(snapshot->to_ns, now_ns) - last_ns, 0);
	if (snapshot->from_ns >= MIN(snapshot->to_ns, now_ns + 1))
		return must_format("--from is %s, which is not before %s",
				   wall_time_format(snapshot->from_ns).text,
				   snapshot->to_ns < now_ns ? "--to" : "now");
	return NULL;
}

static bool overlaps_window(struct event_filter *event_filter, const struct event *event)
{
	const struct snapshot *snapshot = CONTAINER_OF(event_filter, struct snapshot, event_filter);
	int64_t end_ns = event_end_ns(event);

	if (event->kind == EVENT_PROPERTY ||
	    end_ns < snapshot->older.first_started_ns - MAX_CLOCK_GAP_NS ||
	    end_ns > snapshot->past.now_ns + MAX_CLOCK_GAP_NS)
		return true;
	return event_nesting_end_ns(event) >= snapshot->from_ns && event->ts_ns < snapshot->to_ns;
}

/* After pieces that stay apart, a slice that is read back whole would repeat them. */
static bool write_spool_part(struct recent_past *past, bool in_pieces, int fd)
{
	struct export_file file = { .format = in_pieces ? output_format_named(STR("ndjson"))
							: joinable_format(),
				    .fd = fd };
	struct export_route route = { .files = &file, .file_count = 1 };
	struct loader loader;

	loader_init(&loader);
	past->window.earlier = in_pieces ? EARLIER_AS_PIECE : EARLIER_TO_JOIN;

	bool is_done =
		recent_past_load(past, &loader) && loader_export(&loader, &past->filtering, &route);

	if (route.error)
		loader_log_scratch_failure(&loader, route.error);
	loader_free(&loader);
	return is_done && route.written;
}

/* Of a spool that starts after the window, the part is only what has been open all along. */
static bool load_with_files(struct snapshot *snapshot, struct loader *loader)
{
	int fd = file_open_scratch(loader->scratch_dir);

	if (fd < 0) {
		loader_log_scratch_failure(loader, fd);
		return false;
	}

	char *spool_part = must_format("/proc/self/fd/%d", fd);

	snapshot->older.paths[snapshot->older.count] = spool_part;
	loader->event_filter = &snapshot->event_filter;
	loader->allows_empty = true;

	bool is_loaded = write_spool_part(&snapshot->past, snapshot->older.ends_in_pieces, fd) &&
			 loader_load(loader, snapshot->older.paths, snapshot->older.count + 1);

	close(fd);
	free(spool_part);
	return is_loaded;
}

static bool take(struct snapshot *snapshot, const struct arguments *arguments,
		 struct loader *loader)
{
	struct recent_past *past = &snapshot->past;
	struct filtering *filtering = &snapshot->filtering;
	uint64_t count;

	/* Arrival times are on the daemon's clock, which may have been set since ours was read. */
	if (!arguments_get(arguments, FROM))
		free(read_window(snapshot, arguments, past->now_ns));
	if (!recent_past_find(past, snapshot->from_ns, snapshot->to_ns))
		return false;
	older_files_find(&snapshot->older, past, snapshot->from_ns, snapshot->to_ns);

	bool spool_suffices =
		!snapshot->older.count && past->window.kept_since_ns <= past->window.to_ns;

	if (spool_suffices) {
		past->filtering.output_rules = &filtering->config->rules;
		filtering = &past->filtering;
	}
	if (snapshot->older.kept_since_ns > snapshot->to_ns) {
		log_error("the window from %s to %s lies before what is kept, which starts at %s",
			  wall_time_format(snapshot->from_ns).text,
			  wall_time_format(snapshot->to_ns).text,
			  wall_time_format(snapshot->older.kept_since_ns).text);
		return false;
	}
	if (snapshot->older.kept_since_ns > snapshot->from_ns)
		log_warning("the window reaches past what is kept, which starts at %s",
			    wall_time_format(snapshot->older.kept_since_ns).text);
	if (!(spool_suffices ? recent_past_load(past, loader)
			     : load_with_files(snapshot, loader)) ||
	    !targets_write(&snapshot->targets, loader, filtering, &count))
		return false;
	log_info("%s event%s from %s to %s", format_count(count).text, plural_s(count),
		 wall_time_format(snapshot->from_ns).text,
		 wall_time_format(MIN(snapshot->to_ns, past->now_ns)).text);
	return true;
}

static enum exit_status take_snapshot(const struct arguments *arguments)
{
	struct snapshot snapshot = { .event_filter = { overlaps_window } };
	enum exit_status status = filtering_init(&snapshot.filtering, arguments, NULL, NULL);
	char *problem = status ? NULL : read_window(&snapshot, arguments, clock_ns(CLOCK_REALTIME));
	struct loader loader;

	snapshot.targets.format_option = "--format";
	if (!status && !problem)
		problem = targets_read(&snapshot.targets, arguments, OUTPUT,
				       arguments_get(arguments, FORMAT));
	if (problem)
		status = usage_problem(arguments, problem);
	loader_init(&loader);
	loader.is_private = true;
	if (!status && !(targets_prepare(&snapshot.targets) &&
			 recent_past_open(&snapshot.past, arguments_get(arguments, CONTROL)) &&
			 take(&snapshot, arguments, &loader)))
		status = EXIT_FAILED;
	loader_free(&loader);
	older_files_free(&snapshot.older);
	recent_past_free(&snapshot.past);
	filtering_free(&snapshot.filtering);
	targets_free(&snapshot.targets);
	return status;
}

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Save a running daemon's recent past as one file",
	.details =
		"The window goes by when events arrived. Slices that rotation cut are joined, and\n"
		"those still open are shown. The daemon's own files lose nothing by it.\n",
	.example = "traced snapshot --from 03:11:30 --to 03:13 -o slow.pftrace",
	.options = options,
	.run = take_snapshot,
};
