/* daemon/outputs/finish_job.h: the blocking part of finishing one segment for some outputs. */
#pragma once

#include <uv.h>

#include "daemon/base/clock.h"
#include "daemon/base/state_dir.h"
#include "daemon/outputs/file_names.h"
#include "daemon/outputs/incidents.h"
#include "daemon/outputs/retention.h"
#include "lib/fleet/outbox.h"
#include "lib/pipeline/segment.h"

/* How long an output that has failed waits for its next try. */
#define FINISH_RETRY_MS 2000

/* What jobs keep of an output's directory. A zeroed one holds nothing. */
struct output_dir {
	struct dir_lock *lock;
	struct file_index index;
	uint64_t oversized_segment; /* one that did not fit although the disk had room */
};

/* What jobs keep between them. Only they touch it. */
struct job_memory {
	struct state_dir *state_dir;
	struct host host;
	/* The newest checkpoint stays open, so that it outlasts a removal of the directory. */
	int checkpoint_fd;
	uint64_t checkpoint_number;
};

struct job_output {
	struct output_dir *dir;
	int dir_error, error;  /* negative errnos: of its directory, and of the segment */
	bool gives_up;         /* the segment's files can never fit */
	uint64_t next_segment; /* its cursor; moves on if it takes part and succeeds */
	bool takes_part, is_failing;
	uint64_t skipped_segments;
	struct rule_counts rule_counts[RULES_MAX];
	struct holdings holdings;
	struct export_file files[CONFIG_MAX_FORMATS];
	/* If it forwards. */
	struct outbox_sink outbox;
	int refusal; /* a negative errno, if it cannot take the segment */
	/* If it has a trigger. */
	struct trigger_matcher trigger_matcher;
	struct incidents incidents;
	int incident_error;
};

struct finish_job {
	uv_work_t work;
	const struct config *config;
	struct job_memory *memory;
	struct clock_steps steps;
	int64_t boot_shift_ns; /* see finish_job_now_ns() */
	uint64_t open_segment;
	bool is_last; /* the daemon stops after it */
	struct segment segment;
	struct job_output *outputs;  /* one for each in the configuration */
	struct export_route *routes; /* likewise */
	struct rule_counts rule_counts[RULES_MAX];

	int error; /* in the state directory, which fails every route */
	bool is_set_aside;
	bool is_missing, skips_segments; /* its file is gone; those of the next ones are */
	uint64_t segment_bytes;
	uint64_t freed_bytes;
	struct source_counts in_incidents; /* by texts of `sources` */
	struct catalog sources;
	int64_t next_due_ns; /* when time alone gives more to do; INT64_MAX for never */
};

/* With a `segment` of 0 it only does what time has made due. */
struct finish_job *finish_job_new(const struct config *config, uint64_t segment,
				  uint64_t open_segment);
void finish_job_run(struct finish_job *job);
void finish_job_free(struct finish_job *job);

/* On the wall clock as the intake last saw it, which is the one that `steps` lead to. */
static inline int64_t finish_job_now_ns(const struct finish_job *job)
{
	return clock_ns(CLOCK_BOOTTIME) + job->boot_shift_ns;
}
