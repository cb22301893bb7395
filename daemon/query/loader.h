/* daemon/query/loader.h: reads saved traces into one timeline, telling the user what was wrong. */
#pragma once

#include "daemon/base/totals.h"
#include "daemon/query/filtering.h"
#include "daemon/terminal/progress.h"
#include "lib/read/readers.h"
#include "lib/read/stream.h"
#include "lib/timeline/timeline.h"

struct loader {
	const struct reader *reader; /* may be set after loader_init(); else the content decides */
	struct event_filter *event_filter; /* likewise: what it refuses is passed over */
	bool allows_empty;                 /* likewise: a file with no events draws no warning */
	bool is_private; /* likewise: other users may not read the files written */
	const char *scratch_dir;
	struct catalog catalog;
	struct source_counts source_counts;
	struct totals totals;
	struct timeline *timeline;

	struct event_buffer event_buffer;
	struct read_context reading;
	struct chunk *chunk;
	size_t file_total;
	unsigned file_count, report_count;
	unsigned contents;       /* of all inputs, as far as it takes to fill every format */
	unsigned input_contents; /* of the one being read, likewise */
	bool has_ends;           /* of slices, in that input */
	char *unread;            /* the error for the first input that gave none of its content */
	struct progress progress;
};

void loader_init(struct loader *loader);
struct timeline_options loader_timeline_options(struct loader *loader);
/* Reads the files ("-" is standard input, and a directory the daemon's files in it) and closes the
 * timeline. Logs and returns false on failure. */
bool loader_load(struct loader *loader, char *const *paths, size_t count);
/* Passes on the event buffer's events, after which `input_contents` covers them. */
void loader_drain(struct loader *loader);
/* Logs and returns false if there are events, and none of these files has a place for any. */
bool loader_check_formats(const struct loader *loader, const struct export_file *files,
			  size_t count);
/* Runs what is loaded through the rules into the route's files. Logs and returns false if the
 * scratch files fail. */
bool loader_export(struct loader *loader, struct filtering *filtering, struct export_route *route);
/* Says what became of the events that were not simply written. */
void loader_log_reasons(struct loader *loader);
void loader_log_scratch_failure(struct loader *loader, int err);
void loader_free(struct loader *loader);
