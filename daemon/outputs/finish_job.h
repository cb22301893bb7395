/* daemon/outputs/finish_job.h: the blocking part of finishing one segment for some outputs. */
#pragma once

#include <uv.h>

#include "daemon/outputs/file_names.h"
#include "daemon/outputs/incidents.h"
#include "daemon/outputs/retention.h"
#include "lib/fleet/outbox.h"
#include "lib/pipeline/segment.h"

/* How long an output that has failed waits for its next try. */
#define FINISH_RETRY_MS 2000

struct job_output {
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
	struct lookout lookout;
	struct incidents incidents;
	int incident_error;
};

struct finish_job {
	uv_work_t work;
	const struct config *config;
	struct host *host; /* the finisher's */
	uint64_t open_segment;
	bool is_last; /* the daemon stops after it */
	struct segment segment;
	struct job_output *outputs;  /* one for each in the configuration */
	struct export_route *routes; /* likewise */
	struct rule_counts rule_counts[RULES_MAX];

	int error; /* in the state directory, which fails every route */
	bool is_set_aside;
	uint64_t freed_bytes;
	struct tally in_incidents; /* by texts of `sources` */
	struct catalog sources;
	int64_t next_due_ns; /* when time alone gives more to do; INT64_MAX for never */
};

/* With a `segment` of 0 it only does what time has made due. */
struct finish_job *finish_job_new(const struct config *config, uint64_t segment,
				  uint64_t open_segment);
void finish_job_run(struct finish_job *job);
void finish_job_free(struct finish_job *job);
