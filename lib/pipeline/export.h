/* lib/pipeline/export.h: runs a closed timeline through rules into files, in one pass however many
 * there are. */
#pragma once

#include "lib/pipeline/file_set.h"
#include "lib/rules/chain.h"
#include "lib/timeline/timeline.h"

struct export_route {
	const struct export_file *files;
	size_t file_count; /* with none, its rules still run, for the counts and the next segment */
	struct event_consumer *watcher; /* may be NULL; sees what the rules keep, and takes none */
	const struct rules *rules;      /* its own; may be NULL, as may their counts */
	struct rule_counts *rule_counts;
	uint64_t key;     /* the same for one output in every segment */
	struct str saved; /* `to_save` of the segment before */
	bool needs_ends;  /* of a slice that it has the start of, even if the rules drop the rest */

	bool written;          /* false if it failed, or had nothing to write */
	unsigned contents;     /* of what it kept; only if `write_empty` */
	int error;             /* a negative errno */
	size_t failed_file;    /* with `error` */
	uint64_t kept;         /* received events */
	struct buffer to_save; /* to be freed */
};

/* Gives the events of earlier segments. */
struct past {
	/* Adds to `timeline` those that may lie in a process's reach. Where some of them are gone,
	 * it leaves that reach `any`, with `end_ns` the latest time of what is gone; else it clears
	 * it. */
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
