/* daemon/outputs/scheduler.h: takes closed segments to the outputs. It runs on the loop.
 *
 * Each output has a cursor. Outputs at the same segment share one pass over it. One that fails is
 * tried again later, and one that hangs is left behind, while the others go on. A segment may leave
 * the spool when all have passed it. */
#pragma once

#include "daemon/outputs/cleanup.h"
#include "daemon/outputs/pass.h"
#include "daemon/outputs/results.h"

/* A flush or a stop does not wait for a delivery that has hung this long. */
#define SCHEDULER_PATIENCE_MS 10000

struct scheduler {
	/* Set these, zero the rest, and open `outputs`. */
	struct state_dir *state_dir;
	struct requests *requests;
	const struct clock_steps *steps;
	const int64_t *boot_shift_ns;
	const uint64_t *last_span_segment;
	uint64_t first_own_segment; /* earlier ones were left by another process */
	void (*on_too_large)(struct scheduler *scheduler, uint64_t segment_bytes);
	/* An open slice will be old enough to match a rule at this wall time. */
	void (*on_match_expected)(struct scheduler *scheduler, int64_t at_ns);
	/* Called after each step. `freed_bytes` is the size of the segments that no output needs
	 * any more, since the last call. */
	void (*on_progress)(struct scheduler *scheduler, uint64_t freed_bytes);
	struct output_set outputs;

	/* Reloaded configurations, each waiting until the segments before its first are done. */
	struct later_config {
		struct config *config;
		uint64_t first_segment;
	} * later;
	size_t later_count, later_capacity;

	uint64_t open_segment;  /* all before it are closed; 0 until that is known */
	uint64_t synced_offset; /* of the open segment */
	struct results results;
	struct worker *worker; /* for passes, live steps and cleanups, one at a time */
	bool is_busy;
	bool was_retry;     /* the latest pass was only for outputs that had failed */
	bool is_stopping;   /* no more segments come, and failures are no longer retried */
	bool is_concluding; /* the segments are done, and outputs write what they still hold */
	struct cleanup cleanup;
	int64_t oldest_spooled_ns; /* from the last cleanup */
	uint64_t first_saved;      /* the lowest cursor, as of the latest cleanup */
	uint64_t cleanup_at_ms;    /* 0 for never */
	struct held_checkpoint checkpoint;
	struct pass_maps *maps;
	uv_timer_t timer;
};

/* Reads the cursors, and so blocks on the disk. `first_segment` is the oldest in the spool. */
void scheduler_init(struct scheduler *scheduler, uint64_t first_segment);
/* `config` applies from `first_segment` on. */
void scheduler_configure(struct scheduler *scheduler, struct config *config,
			 uint64_t first_segment);
/* The segments before `open_segment` are closed, and that one is synced up to `offset`. */
void scheduler_spool_synced(struct scheduler *scheduler, uint64_t open_segment, uint64_t offset);
/* Starts the work that an output has asked for. */
void scheduler_wake(struct scheduler *scheduler);
/* Gives failed outputs their next try now. */
void scheduler_retry_now(struct scheduler *scheduler);
/* Call repeatedly after the last segment has closed. Outputs then write what they still hold, such
 * as pending incidents. Returns true once all work has ended. */
bool scheduler_conclude(struct scheduler *scheduler);

/* Whether the outputs are those of the latest configuration, and each has been checked. */
bool scheduler_is_configured(const struct scheduler *scheduler);
bool scheduler_has_live_outputs(const struct scheduler *scheduler);
bool scheduler_has_failures(const struct scheduler *scheduler);
/* Whether each output has written all segments before `segment`, or has failed. If so, `failure`
 * holds the message of a failed output, or is empty. */
bool scheduler_has_tried(const struct scheduler *scheduler, uint64_t segment,
			 struct error *failure);
/* Call it only when the scheduler is idle. */
void scheduler_close(struct scheduler *scheduler);
