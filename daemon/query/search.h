/* daemon/query/search.h: runs a job on each part of a command's inputs or of a daemon's past.
 *
 * A part is a saved file, or all that the daemon's spool has beyond its files. A directory gives
 * each of the daemon's files in it once, in one format. No event is in two parts. A file that
 * retention removes meanwhile is passed over.
 *
 *	struct search search = { .inputs = ..., .input_count = ..., .window = ... };
 *	int err = search_open(&search, error);
 *
 *	if (!err)
 *		err = search_run(&search, &job, error);
 *	search_close(&search);
 *
 * With TRACED_NO_INDEX=1 in the environment, every file is read. */
#pragma once

#include <pthread.h>

#include "daemon/query/search_spool.h"
#include "daemon/query/span_times.h"
#include "daemon/terminal/time_window.h"
#include "lib/search/summary.h"

#define SEARCH_MAX_THREADS 64

struct search_part {
	char *path;     /* NULL for the spool */
	bool is_listed; /* found in a directory, and not named by the user */
	bool is_pipe;   /* it can be read only once */
	bool is_repeat; /* see `takes_repeats` */
};

struct search {
	/* Set these and zero the rest. */
	char *const *inputs; /* files and directories; with none, the daemon is asked */
	size_t input_count;
	const char *control_path;     /* NULL for the default */
	struct summary_window window; /* may be changed between runs, as may the next two */
	const struct span_times
		*times;         /* NULL, or the only times of the window to visit: owner 0 */
	const bool *wants_part; /* NULL, or by part: whether to visit it */
	/* Where rules thin out the daemon's files, the whole spool is searched instead of its
	 * segments' files. This adds those files, for what a look-back has put in them. */
	bool takes_repeats;

	/* Set by search_open(). The files of a directory are oldest first; the spool is last. */
	struct search_part *parts;
	size_t part_count, part_capacity;
	struct search_spool *spool; /* NULL unless the daemon was asked */
	struct summary_options options;
	pthread_mutex_t lock; /* for a job's results */
};

/* One call of a job. */
struct search_visit {
	struct search *search;
	const struct search_part *part;
	struct file_summary *summary; /* NULL only with `reads_events` */
	unsigned thread;              /* below SEARCH_MAX_THREADS; no two run under one number */
};

/* Embed it in the caller's state. */
struct search_job {
	/* Called on several threads at once, in no order, for each part whose time range meets the
	 * window. It applies the window itself. -ENOENT for a listed file means that it has gone,
	 * and any other failure ends the run. */
	int (*visit)(struct search_job *job, const struct search_visit *visit, struct error *error);
	/* The job reads the part's events itself, so no summary is made by reading them first. It
	 * gets one only from an index. */
	bool reads_events;
};

/* Lists the parts, and loads the spool's. Close the search even after a failure. */
int search_open(struct search *search, struct error *error);
/* Sets `search->window` to a command's. With inputs, one that has no date is first moved to their
 * last day. */
int search_set_window(struct search *search, struct time_window *window, struct error *error);
/* Shows progress on a terminal. Threads are started only once the job turns out to be long. It may
 * be called more than once. */
int search_run(struct search *search, struct search_job *job, struct error *error);
/* When the daemon began a part, by its own clock. False for a file that it has not named, for the
 * spool, and past the last part. */
bool search_part_begun_ns(const struct search *search, size_t index, int64_t *ns);
void search_close(struct search *search);
