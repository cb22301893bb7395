/* daemon/outputs/output.h: what every kind of output provides. kinds.c lists the kinds.
 *
 * A segment reaches an output in two steps. A *pass* reads the segment once for all outputs that
 * are at it, and each stages its part on the spool's disk. Then each output *delivers* that on a
 * worker of its own, so a disk or a server that hangs holds up no other output. An output is in a
 * pass, or delivering, or idle: never two at once.
 *
 * An output that is *live* also reads the open segment as it grows, in short steps between the
 * passes. */
#pragma once

#include "daemon/base/json.h"
#include "daemon/base/totals.h"
#include "daemon/base/worker.h"
#include "daemon/outputs/spool_view.h"
#include "lib/base/error.h"
#include "lib/pipeline/segment.h"

/* How long an output that has failed waits for its next try. */
#define OUTPUT_RETRY_MS 2000
/* Traces hold URLs and arguments, so other users get no access. */
#define OUTPUT_FILE_MODE 0640
#define OUTPUT_DIR_MODE 0750
/* Special values of `due_ns`. */
#define OUTPUT_DUE_NOW 0
#define OUTPUT_DUE_NEVER INT64_MAX

/* The parts of the daemon that outputs may use, on the loop thread only. */
struct output_context {
	uv_loop_t *loop;
	struct totals *totals;
	/* A file is finished; `path` is absolute. */
	void (*on_file)(struct output_context *context, const char *path);
	/* Events are queued for another machine. */
	void (*on_queued)(struct output_context *context);
	/* An output has set its `wants_step`. */
	void (*on_due)(struct output_context *context);
	/* Background jobs of stopped outputs that are still running. An output calls `on_stopped`
	 * when one ends, and the daemon exits only once this is 0. */
	size_t stopping_count;
	void (*on_stopped)(struct output_context *context);
};

/* The callback for the end of a job in `stopping_count`. */
static inline void output_context_note_stopped(void *untyped)
{
	struct output_context *context = untyped;

	context->stopping_count--;
	context->on_stopped(context);
}

/* The first member of each kind's own struct. It survives a reload that keeps its name and kind. */
struct output {
	const struct output_kind *kind;
	struct output_context *context;
	struct config *config; /* the one that applies to its current segments */
	const struct output_config *settings;
	struct worker *worker;

	/* Only the scheduler changes these. */
	uint64_t cursor, saved_cursor; /* the next segment to write; its value on disk */
	struct scheduler *scheduler;
	bool is_busy, is_hung;
	bool is_retired;                   /* removed from its set, and freed once it is not busy */
	bool is_checked;                   /* its last delivery worked, so a pass is worth making */
	uint64_t delivering_since_ms;      /* 0 unless it is delivering */
	uint64_t retry_at_ms, sweep_at_ms; /* 0 for none */
	uint64_t oversized_segment;        /* the last one, if it was too large for the disk */
	char *failure;                     /* NULL unless its last try failed */
	uint64_t live_segment, live_offset; /* how far its live steps have come */
	uint64_t live_at_ms;                /* the earliest time for the next one */
	uint64_t events, skipped_segments;
	struct rule_counts rule_counts[RULES_MAX];

	/* The kind sets these, on the loop. */
	int64_t due_ns;         /* when it wants `stage` to be called even with no segment */
	bool is_live;           /* it wants `advance` to be called */
	bool wants_step;        /* even with no new blocks; call `on_due` after setting it */
	size_t waiting_count;   /* items that it will write later, such as incidents */
	char *snapshot_dir;     /* absolute; NULL unless snapshots can be made of its files */
	unsigned snapshot_rank; /* the output with the highest is used */
};

/* One output's part of one pass, and its result. The first member of each kind's own struct. */
struct delivery {
	struct task task;
	struct output *output; /* NULL if the output is not in this pass; only its rules then run */
	const struct output_config *settings;
	struct spool_view spool;
	struct pass *pass; /* NULL for a live step, and for a sweep, which checks and tidies */
	uint64_t segment;  /* 0 if it takes none */
	uint64_t cursor;   /* the output's cursor when the delivery began */

	int err; /* the first failure; later steps then only clean up */
	struct error error;
	bool is_oversized; /* the segment would not fit even on an emptier disk */
	uint64_t events;
	struct rule_counts rule_counts[RULES_MAX];
	uint64_t sweep_after_ms; /* `deliver` may ask for a sweep; 0 for none */
};

/* Any function except `plan` and `finish` may be NULL. */
struct output_kind {
	struct output_syntax syntax;
	const char *verb;       /* for the log: "writing" */
	uint64_t live_pause_ms; /* between two live steps, so that passes get their turn */
	bool is_in_fleet;       /* its keep_trace also keeps what other hosts have announced */
	size_t output_bytes, delivery_bytes; /* sizes of the kind's own two structs */

	/* At start-up, but not for an output that a reload adds. Raises `last_segment` to the
	 * highest segment number that the output has used. */
	int (*open)(struct output *output, uint64_t *last_segment, struct error *error);
	/* On a reload's worker: fails if the output could not be opened. */
	int (*check)(const struct output_config *settings, struct error *error);

	/* The next six run on the worker for passes. `advance` is a live step: it takes the open
	 * segment up to `end_offset`. After a failure, the rest of the segment waits for its pass.
	 */
	void (*advance)(struct delivery *delivery, uint64_t end_offset);
	/* Called before the segment is loaded, and may refuse it with DELIVERY_FAIL(). */
	void (*admit)(struct delivery *delivery, struct segment *segment);
	/* Sets the files or the sink that `route` writes to. */
	void (*plan)(struct delivery *delivery, struct segment *segment,
		     struct export_route *route);
	/* Called after the last event, if `plan` was called. */
	void (*finish)(struct delivery *delivery, const struct export_route *route);
	/* Called once the segment's memory is freed, to stage work that is due by now. All segments
	 * before `next_segment` have been through a pass. */
	void (*stage)(struct delivery *delivery, uint64_t next_segment);
	/* The earliest arrival time that the spool must keep for it, even behind its cursor. */
	int64_t (*needs_since_ns)(const struct spool_view *spool,
				  const struct output_config *settings, int64_t settled_ns);

	/* These two run on the output's own worker. `deliver` is also called for a sweep, and after
	 * a failed pass. */
	void (*deliver)(struct delivery *delivery);
	void (*close)(struct output *output);

	/* The rest run on the loop. `configure` is called at start-up and after each reload. */
	void (*configure)(struct output *output);
	/* Called after `deliver` or `advance`, to record the result and free what the delivery
	 * holds. */
	void (*report)(struct delivery *delivery);
	/* Adds to its row of the status, or to the status itself. */
	void (*describe)(struct output *output, struct json_object *row,
			 struct json_object *status);
	/* `is_last` is true if the daemon stops, and false if a reload has removed the output. */
	void (*stop)(struct output *output, bool is_last);
};

static inline const struct output_kind *output_kind_of(const struct output_config *settings)
{
	return CONTAINER_OF(settings->syntax, const struct output_kind, syntax);
}

/* Records a failure in the delivery, unless it has failed already. */
#define DELIVERY_FAIL(delivery, code, ...) \
	((delivery)->err                   \
		 ? (void)0                 \
		 : (void)((delivery)->err = error_set(&(delivery)->error, code, __VA_ARGS__)))
