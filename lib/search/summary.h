/* lib/search/summary.h: what a search needs to know of one file, or of a part of the spool: its
 * time range, its traces and its requests.
 *
 * A request is an entry span, or an outermost async slice without ids. In a file with no spans, the
 * outermost slices of threads are requests too. One that rotation cut counts in the file of its
 * last piece, with its whole length. One that never ended has no length, and does not count.
 *
 * A summary comes from the file's index if that is good, and else from reading the file. Any call
 * may find the index damaged or too brief. It then reads the file, and the visitor sees no
 * difference. A summary serves one thread at a time; different ones share nothing.
 *
 * Functions that can fail return 0 or a negative errno, which is -ENOENT if the file has gone. */
#pragma once

#include "lib/base/error.h"
#include "lib/search/summary_histogram.h"
#include "lib/timeline/timeline.h"

struct file_summary;

struct summary_options {
	const char *scratch_dir; /* must outlive the summary */
	bool ignores_index;      /* always read the file */
};

/* Holds the requests that start at or after `since_ns`, and before `until_ns`. */
struct summary_window {
	int64_t since_ns, until_ns;
};

#define SUMMARY_ALL_TIME ((struct summary_window){ INT64_MIN, INT64_MAX })

struct summary_facts {
	/* Of the events' own times and the requests' starts. With no events, first_ns > last_ns. */
	int64_t first_ns, last_ns;
	uint64_t request_count;
	int64_t longest_inner_ns; /* see file_summary_inner_spans(); -1 if there is none */
	bool has_spans;
	bool is_from_index; /* the file has not been read so far */
};

/* The texts are valid only during the call that gets it. */
struct summary_request {
	struct str trace; /* the id as it is shown; empty without one */
	struct str name, service;
	struct str host; /* empty unless a collector had it from another daemon */
	int64_t start_ns, dur_ns;
	bool is_error;
};

/* Some of the requests that start in one step. The caller adds up the parts of a step. */
struct summary_step {
	int64_t start_ns; /* of the step */
	uint64_t count, errors;
	int64_t worst_ns;
	const struct histogram_count *buckets; /* ascending; valid only during the call */
	size_t bucket_count;
};

/* Embed it in the caller's state, and set the functions that the query calls. */
struct summary_visitor {
	/* Returns whether to go on. */
	bool (*request)(struct summary_visitor *visitor, const struct summary_request *request);
	/* `is_exact` tells the whole id from one that only starts with the wanted text. */
	void (*trace)(struct summary_visitor *visitor, struct str id, bool is_exact);
	void (*step)(struct summary_visitor *visitor, const struct summary_step *step);
};

/* Takes any saved trace. `*summary` is NULL after a failure. */
int file_summary_open(struct file_summary **summary, const char *path,
		      const struct summary_options *options, struct error *error);
/* NULL unless the file has a good index. */
struct file_summary *file_summary_of_index(const char *path, const struct summary_options *options);
/* Drains a closed timeline. The summary needs neither it nor its catalog afterwards. */
int file_summary_of_timeline(struct file_summary **summary, struct timeline *timeline,
			     const struct summary_options *options, struct error *error);
/* Takes NULL too. */
void file_summary_free(struct file_summary *summary);

const struct summary_facts *file_summary_facts(const struct file_summary *summary);

/* Calls `request` in the order of summary_request_compare(), until it says stop. The first few
 * cost no further read, so stop at the first that is too short. */
int file_summary_slowest(struct file_summary *summary, struct summary_window window,
			 struct summary_visitor *visitor, struct error *error);
/* Calls `request`, longest first, for some spans that are no requests. The longest span of each
 * trace is a request, or among these, or lasts at most the result. So does a slice without ids
 * whose outermost one has not ended. This never reads the file. */
int64_t file_summary_inner_spans(struct file_summary *summary, struct summary_visitor *visitor);
/* Calls `trace` for each trace whose id is `wanted` or starts with it, in either case of letters,
 * and then `request` for each of its requests, which may be none. Either function may be NULL. A
 * trace may come more than once, each time with other requests. An empty `wanted` gives all. */
int file_summary_traces(struct file_summary *summary, struct str wanted,
			struct summary_visitor *visitor, struct error *error);
/* Calls `step`, in no order. Steps start at `origin_ns` plus any multiple of `every_ns`. It is
 * quickest when steps and window are made of whole minutes. */
int file_summary_steps(struct file_summary *summary, struct summary_window window,
		       int64_t origin_ns, int64_t every_ns, struct summary_visitor *visitor,
		       struct error *error);

/* Negative if `a` comes first: the longer, then the earlier, then in an order that is always the
 * same. */
int summary_request_compare(const struct summary_request *a, const struct summary_request *b);
