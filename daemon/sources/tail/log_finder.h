/* daemon/sources/tail/log_finder.h: finds the paths that match patterns, and hears from the kernel
 * what happens in their directories.
 *
 * Searching and reading events block on the disk. Nothing here knows of the intake. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/map.h"

enum log_event {
	LOG_CREATED,
	LOG_WRITTEN, /* closed after writing, or moved here from elsewhere */
	LOG_DELETED,
};

struct log_finder {
	/* Set by the owner. */
	void (*on_event)(struct log_finder *finder, enum log_event event, const char *path);
	void (*on_rename)(struct log_finder *finder, const char *from, const char *to);
	/* Called once for a path that cannot be looked at, until it can be again. */
	void (*on_error)(struct log_finder *finder, const char *path, int error);

	int inotify_fd; /* negative if there is none */
	struct watch *watches;
	size_t watch_count, watch_capacity;
	struct map watch_of_descriptor;
	struct map failed_now, failed_before; /* in this search and the last */
	uint32_t rename_cookie;
	struct buffer renamed_from;
};

typedef void log_found_fn(void *context, const char *path, const struct stat *status);

void log_finder_init(struct log_finder *finder);
void log_finder_close(struct log_finder *finder);

/* Call before searching all patterns again. */
void log_finder_begin_search(struct log_finder *finder);
/* Calls `found` for each regular file that matches, and watches the directories. */
void log_finder_search(struct log_finder *finder, const char *pattern, log_found_fn *found,
		       void *context);
/* Passes on the events that have come. Returns false if some were lost. */
bool log_finder_read_events(struct log_finder *finder);

/* The rest do not block. */

/* The directory part of a pattern, without "." and repeated slashes. The caller frees it. */
char *log_pattern_directory(const char *pattern);
/* The path need not exist. "." and repeated slashes make no difference in either. */
bool log_pattern_matches(const char *pattern, const char *path);
