/* lib/pipeline/route.h: what an export is asked for: the way to each output, and what all share. */
#pragma once

#include "lib/model/event_sink.h"
#include "lib/pipeline/file_set.h"
#include "lib/pipeline/look_backs.h"
#include "lib/pipeline/trace_history.h"
#include "lib/timeline/timeline.h"

/* What the steps over an open segment have sent: see live.h. */
struct live_route {
	/* Gives their decisions, as arrays of `struct saved_decision`. */
	void (*read_decisions)(struct live_route *live, spill_reader *reader, void *context);
	bool has_samples; /* those for which sample_is_complete() holds */
};

/* Tells the other hosts of a fleet which traces a route keeps. */
struct trace_announcer {
	/* False if the trace is left out. `started_ns` is when its timeline's first event arrived.
	 */
	bool (*put)(struct trace_announcer *announcer, struct trace_id id, int64_t started_ns);
	/* Stores what was put. Returns 0 or a negative errno. */
	int (*flush)(struct trace_announcer *announcer);
};

struct export_route {
	const struct export_file *files;
	size_t file_count;
	/* An alternative to `files`. With neither, the rules still run, to update the counts and
	 * the checkpoint. */
	struct event_sink *sink;
	/* May be NULL. Observes the events that the rules keep; they do not count as written. */
	struct event_consumer *watcher;
	const struct rules *rules; /* for this route only; may be NULL, as may `rule_counts` */
	struct rule_counts *rule_counts;
	uint64_t key;                      /* identifies the output across segments */
	struct str saved;                  /* `to_save` of the previous segment */
	struct live_route *live;           /* may be NULL; it has reached the end of this segment */
	struct trace_announcer *announcer; /* may be NULL */
	bool is_in_fleet; /* its keep_trace also keeps the traces that are announced */
	/* If a slice's start was written, its end is written too, even if the rules drop it. */
	bool needs_ends;

	bool written;          /* false if it failed, or had nothing to write */
	unsigned contents;     /* the kinds of content kept; set only with `write_empty` */
	int error;             /* a negative errno */
	size_t failed_file;    /* an index in `files`; valid with `error` */
	uint64_t kept;         /* in received events */
	struct buffer to_save; /* rule state for the next segment; the caller frees it */
};

/* Under which its keep_trace decisions are saved. A daemon is in one fleet, whatever the addresses
 * of the brokers. */
static inline uint64_t route_decision_key(const struct export_route *route)
{
	return route->is_in_fleet ? 1 : route->key;
}

/* Loads the events of earlier segments. */
struct past {
	/* Adds the wanted events to `timeline`, and leaves in the ranges what was missing. */
	int (*load)(struct past *past, struct look_backs *look_backs, struct timeline *timeline);
};

struct export_options {
	struct catalog *catalog;
	struct source_counts *source_counts; /* counts each event as written or dropped */
	const struct rules *rules; /* common to all routes; may be NULL, as may `rule_counts` */
	struct rule_counts *rule_counts;
	/* May be NULL. Events that fail the filter are skipped and not counted. */
	struct event_filter *event_filter;
	struct trace_history *trace_history; /* NULL if there are no other timelines */
	struct past *past;                   /* NULL if there are no other segments */
	size_t memory_bytes;
	const char *scratch_dir;
	mode_t mode;
	bool durable;
	bool write_empty;
};
