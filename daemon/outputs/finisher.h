/* daemon/outputs/finisher.h: turns closed segments into files, one at a time, on the thread pool.
 *
 * Each output has a cursor. Those at the same segment share one pass over it; one
 * that fails is tried again later while the others go on. A segment leaves the
 * spool when all have passed it. */
#pragma once

#include <uv.h>

#include "daemon/base/totals.h"
#include "daemon/outputs/finish_job.h"

struct output_state {
	uint64_t next_segment;
	char *failure; /* NULL unless its last try failed */
	uint64_t retry_at_ms;
	uint64_t events, files, deleted_files, skipped_segments;
	uint64_t incidents, suppressed; /* of a trigger: its firings, and matches in a cool-down */
	size_t waiting_incidents;       /* for their windows to end */
	struct holdings held;
	struct output_dir dir; /* only jobs touch it */
	struct rule_counts rule_counts[RULES_MAX];
};

struct finisher {
	/* Set these before finisher_init(). */
	struct totals *totals;
	uint64_t first_own_segment; /* earlier ones were left by another process */
	void (*on_written)(struct finisher *finisher, const char *path);
	void (*on_outbox_written)(struct finisher *finisher);
	void (*on_too_large)(struct finisher *finisher, uint64_t segment_bytes);
	const struct clock_steps *steps;
	const int64_t *boot_shift_ns;
	struct job_memory memory; /* its `state_dir`; afterwards only jobs touch it */
	/* After each try; all outputs have now passed `freed_bytes` more. */
	void (*on_progress)(struct finisher *finisher, uint64_t freed_bytes);

	struct config *config; /* of the segments being finished */
	struct later_config {
		struct config *config;
		uint64_t first_segment;
	} * later;
	size_t later_count, later_capacity;

	struct output_state *outputs;
	struct rule_counts rule_counts[RULES_MAX];
	uint64_t open_segment; /* all before it are closed */
	uint64_t first_uncounted;
	uint64_t sweep_at_ms; /* when a job is next due without a segment; 0 for never */
	bool is_concluding;
	bool may_have_lost; /* events, which are not counted yet */
	uv_timer_t timer;
	struct finish_job *job; /* while one runs */
};

/* It takes over the locks, which are one for each output. */
void finisher_init(struct finisher *finisher, uv_loop_t *loop, struct config *config,
		   uint64_t first_segment, struct dir_lock **locks);
/* It applies from that segment on. */
void finisher_configure(struct finisher *finisher, struct config *config, uint64_t first_segment);
void finisher_segments_closed(struct finisher *finisher, uint64_t open_segment);
/* Gives failed outputs their next try now. */
void finisher_retry_now(struct finisher *finisher);

/* After the last segment: writes waiting incidents as far as they go. True once that is done. */
bool finisher_conclude(struct finisher *finisher);

uint64_t finisher_first_needed(const struct finisher *finisher);
bool finisher_has_failures(const struct finisher *finisher);
/* Whether each output has finished all before `segment`, or has failed and so set `failure`. */
bool finisher_has_tried(const struct finisher *finisher, uint64_t segment, const char **failure);
/* Once no job runs. */
void finisher_close(struct finisher *finisher);
