/* daemon/outputs/output.h: what every kind of output provides. kinds.c lists the kinds.
 *
 * A segment reaches an output in two steps. A *pass* reads the segment once for all outputs that
 * are at it, and each stages its part on the spool's disk. Then each output *delivers* that on a
 * worker of its own, so a disk or a server that hangs holds up no other output. An output is in a
 * pass, or delivering, or idle: never two at once. */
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
/* For a `due_ns`. */
#define OUTPUT_DUE_NOW 0
#define OUTPUT_DUE_NEVER INT64_MAX

/* What outputs use of the daemon. It is all for the loop's thread. */
struct output_context {
	uv_loop_t *loop;
	struct totals *totals;
	/* A file is finished; `path` is absolute. */
	void (*on_file)(struct output_context *context, const char *path);
	/* Events are queued for another machine. */
	void (*on_queued)(struct output_context *context);
	/* An output that has stopped may count here what it still has running. The daemon waits
	 * until that is 0, and is told of each change by the callback. */
	size_t stopping_count;
	void (*on_stopped)(struct output_context *context);
};

/* A kind's own struct starts with this. It lasts through reloads while its name and kind stay. */
struct output {
	const struct output_kind *kind;
	struct output_context *context;
	struct config *config; /* of the segments that it is being given */
	const struct output_config *settings;
	struct worker *worker;

	/* The scheduler's. */
	uint64_t cursor, saved_cursor; /* the next segment that it needs; the same on disk */
	struct scheduler *scheduler;
bool is_busy, is_hung, is_retired;
	bool is_checked; /* its last delivery worked, so a pass is worth making */
	uint64_t delivering_since_ms; /* 0 unless it is */
	uint64_t retry_at_ms, sweep_at_ms; /* 0 for none */
	uint64_t oversized_segment; /* one that did not fit although the disk had room */
char *failure; /* NULL unless its last try failed */
	uint64_t events, skipped_segments;
	struct rule_counts rule_counts[RULES_MAX];

	/* The kind sets these, on the loop. */
	int64_t due_ns; /* when it wants `stage` to be called even with no segment */
	size_t waiting_count; /* of what it will write once time has passed */
	char *snapshot_dir; /* absolute; NULL unless snapshots can be made of its files */
	unsigned snapshot_rank; /* the output with the highest is used */
};

/* One output's share of one pass, and what becomes of it. A kind's own struct starts with this. */
struct delivery {
	struct task task;
	struct output *output; /* NULL if it takes no part: its rules then run only for the counts */
	const struct output_config *settings;
	struct spool_view spool;
	struct pass *pass; /* NULL for a sweep: a delivery of nothing, for checks and retention */
	uint64_t segment;  /* 0 if it takes none */
uint64_t cursor; /* the output's, before this */

	int err; /* the first failure; later steps then only clean up */
	struct error error;
	bool is_oversized; /* the segment did not fit although the disk had room */
	uint64_t events;
	struct rule_counts rule_counts[RULES_MAX];
	uint64_t sweep_after_ms; /* `deliver` may ask for a sweep; 0 for none */
};

/* Any function but `plan` and `finish` may be NULL. Those that return an int give 0 or a negative errno. */
struct output_kind {
	struct output_syntax syntax;
	const char *verb; /* for the log: "writing" */
	size_t output_bytes, delivery_bytes; /* of its own two structs */

	/* Before it serves. Raises `last_segment` to the highest number that it has used. */
	int (*open)(struct output *output, uint64_t *last_segment, struct error *error);
	/* On a reload's worker: whether it could be opened. */
	int (*check)(const struct output_config *settings, struct error *error);

	/* In a pass. The first comes before the segment is loaded, and may refuse it by `err`. */
	void (*admit)(struct delivery *delivery, struct segment *segment);
	/* Says where its events go. */
	void (*plan)(struct delivery *delivery, struct segment *segment, struct export_route *route);
	/* After the events, if `plan` was called. */
	void (*finish)(struct delivery *delivery, const struct export_route *route);
	/* Once the segment's memory is free: stages what time has made due. All segments before
	 * `next_segment` have been through a pass. */
	void (*stage)(struct delivery *delivery, uint64_t next_segment);
	/* The earliest arrival time that it needs the spool to keep, apart from its cursor. */
	int64_t (*needs_since_ns)(const struct spool_view *spool, const struct output_config *settings, int64_t settled_ns);

	/* On its own worker. The first is called for every delivery that it takes part in. */
	void (*deliver)(struct delivery *delivery);
	void (*close)(struct output *output);

	/* On the loop. The first comes when it starts to serve, and after each reload. */
	void (*configure)(struct output *output);
	/* After `deliver`. It frees what the delivery holds. */
	void (*report)(struct delivery *delivery);
	/* Adds to its row of the status, or to the status itself. */
	void (*describe)(struct output *output, struct json_object *row, struct json_object *status);
	/* `is_last` unless a reload has removed it. */
	void (*stop)(struct output *output, bool is_last);
};

static inline const struct output_kind *output_kind_of(const struct output_config *settings)
{
	return CONTAINER_OF(settings->syntax, const struct output_kind, syntax);
}

/* Makes it the delivery's failure, unless that has one. */
#define DELIVERY_FAIL(delivery, code, ...) \
	((delivery)->err ? (void)0 : (void)((delivery)->err = error_set(&(delivery)->error, code, __VA_ARGS__)))
