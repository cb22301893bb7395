/* daemon/query/loader.h: scans a command's inputs into one timeline, and exports that.
 *
 * It shows progress and logs warnings about the input. After a failure the progress line has been
 * cleared, so the caller can log the error. */
#pragma once

#include "daemon/base/totals.h"
#include "daemon/query/filtering.h"
#include "daemon/query/trace_choice.h"
#include "daemon/query/window_filter.h"
#include "daemon/terminal/progress.h"
#include "lib/scan/file_scan.h"
#include "lib/sourcemap/source_maps.h"
#include "lib/timeline/timeline.h"

struct loader {
	const char *scratch_dir;
	const char *source_maps_dir; /* may be set */
	struct catalog catalog;
	struct source_counts source_counts;
	struct totals totals;
	struct timeline *timeline;
	bool is_private; /* may be set, so that other users cannot read the files written */
	/* May be set: of a directory, only the files whose paths have these hashes are read. */
	bool has_chosen_files;
	struct map chosen_files;
	/* May be set: with a trace, all samples and entry spans are loaded too. Only for draining.
	 */
	bool keeps_neighbours;
	bool places_window; /* may be set, to place the window once all has been read */

	struct scan scan;
	struct file_scan files;
	struct source_maps source_maps;
	struct event_filter *event_filter;
	struct trace_choice *trace; /* may be NULL */
	struct time_window *window; /* may be NULL */
	struct window_filter as_read, as_exported;
	bool has_exported;
	struct event_filter of_spool;  /* the trace and the window, for events as they are stored */
	struct event_filter of_export; /* those and `event_filter` */
	size_t file_total;             /* for the progress line */
	unsigned report_count;
	struct progress progress;
};

const char *loader_scratch_dir(void);
void loader_init(struct loader *loader);
/* What the filter refuses is passed over, uncounted. Call it before reading. */
void loader_set_filter(struct loader *loader, struct event_filter *event_filter);
/* Loads only the trace that `text` names, and fails at closing unless there is exactly one. Call it
 * before reading; `text` may be NULL for all events. */
void loader_choose_trace(struct loader *loader, const char *text);
/* Loads only the events of a borrowed window: see window_filter.h. Call it before reading. */
void loader_set_window(struct loader *loader, struct time_window *window, bool by_start);
struct timeline_options loader_timeline_options(struct loader *loader);

/* Lists `source_maps_dir`, if that is set and has not been listed. */
int loader_list_source_maps(struct loader *loader, struct error *error);

/* Reads the inputs and closes the timeline. "-" is standard input, and a directory stands for the
 * daemon's files in it. */
int loader_load(struct loader *loader, char *const *paths, size_t count, struct error *error);
/* The same in steps, for files that may well be empty. */
int loader_read(struct loader *loader, struct saved_file *file, struct error *error);
/* For a file of a directory. It is passed over if it was not chosen, or has been removed. */
int loader_read_listed(struct loader *loader, struct saved_file *file, struct error *error);
int loader_close(struct loader *loader, struct error *error);

/* Fails if there are events, and none of these files has a place for any. */
int loader_check_formats(const struct loader *loader, const struct export_file *files, size_t count,
			 struct error *error);
/* Runs what is loaded through the rules into the route's files. The route has its own result. */
int loader_export(struct loader *loader, struct filtering *filtering, struct export_route *route,
		  struct error *error);
/* Returns `err`. Unless that is 0, it is explained as a failure of the scratch files. */
int loader_check_scratch(struct loader *loader, int err, struct error *error);
/* Says what became of the events that were not simply written. */
void loader_log_reasons(struct loader *loader);
void loader_free(struct loader *loader);
