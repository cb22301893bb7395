/* lib/pipeline/export.h: runs a closed timeline through rules into files and sinks, in one pass
 * however many there are. */
#pragma once

#include "lib/model/event_sink.h"
#include "lib/pipeline/file_set.h"
#include "lib/rules/chain.h"
#include "lib/timeline/timeline.h"

struct export_route {
	const struct export_file *files;
	size_t file_count;
	/* In place of files. With neither, its rules still run, for the counts and the checkpoint.
	 */
	struct event_sink *sink;
	struct event_consumer *watcher; /* may be NULL; sees what the rules keep, and takes none */
	const struct rules *rules;      /* its own; may be NULL, as may their counts */
	struct rule_counts *rule_counts;
	uint64_t key;     /* the same for one output in every segment */
	struct str saved; /* `to_save` of the segment before */
	bool needs_ends;  /* if it got the start of a slice, it gets the end, whatever the rules say
			   */

	bool written;          /* false if it failed, or had nothing to write */
	unsigned contents;     /* of what it kept; only if `write_empty` */
	int error;             /* a negative errno */
	size_t failed_file;    /* with `error` */
	uint64_t kept;         /* received events */
	struct buffer to_save; /* to be freed */
};

/* Gives the events of earlier segments. */
struct past {
	/* Adds to `timeline` the events in each process's range. Afterwards a range is cleared if
	 * all of its events were there. Otherwise its `end_ns` is the latest time that is missing.
	 */
	int (*load)(struct past *past, struct time_range *look_backs, size_t count,
		    struct timeline *timeline);
};

struct export_options {
	struct catalog *catalog;
	struct source_counts *source_counts; /* gets the fate of each event */
	const struct rules *rules; /* common to all routes; may be NULL, as may their counts */
	struct rule_counts *rule_counts;
	/* May be NULL. What it refuses is passed over, uncounted. */
	struct event_filter *event_filter;
	struct past *past; /* NULL if the timeline is all there is */
	size_t memory_bytes;
	const char *scratch_dir;
	mode_t mode;
	bool durable;
	bool write_empty;
};

/* Returns 0, or a negative errno if the scratch files or the past failed: then nothing is
 * published. */
int export_timeline(struct timeline *timeline, struct export_route *routes, size_t route_count,
		    const struct export_options *options);
