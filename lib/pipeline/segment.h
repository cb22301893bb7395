/* lib/pipeline/segment.h: turns one segment of the spool into output files.
 *
 * The result depends only on the segment and on what earlier ones have saved, so doing it twice is
 * harmless. */
#pragma once

#include "lib/model/translator.h"
#include "lib/pipeline/export.h"
#include "lib/pipeline/span_files.h"
#include "lib/pipeline/trace_prefilter.h"
#include "lib/spool/block_file.h"

struct segment {
	/* Set these and zero the rest. */
	const char *state_dir;
	uint64_t number;
	size_t memory_bytes;
	unsigned checkpoint_halvings;
	struct frame_mapper *frame_mapper; /* may be NULL */
	bool count_received;               /* for a segment left by an earlier process */
	bool needs_all_spans; /* in its timeline, even those that no output will keep */

	/* Those that it will be exported with, as far as their rules, counts and keys go. They are
	 * needed only if there is a keep_trace rule. */
	const struct export_route *routes;
	size_t route_count;
	struct export_options rules;
	size_t decision_bytes;

	int64_t bucket_ns; /* the time resolution of `buckets`; 0 for no buckets */

	struct arrival_bucket {
		uint32_t first_place; /* its first event's position in the timeline */
		int64_t first_ns, last_ns;
	} * buckets;
	size_t bucket_count, bucket_capacity;
	struct catalog catalog;
	struct source_counts source_counts;
	int64_t started_ns; /* when its first event arrived; 0 if it has none */
	/* part of the segment or its checkpoint was unreadable, and has been set aside */
	bool damaged;

	struct timeline *timeline;
	struct span_files span_files;
	struct kept_files kept_files; /* used if its `state_dir` is set */
	struct event_consumer checkpoint_out;
	struct catalog checkpoint_catalog;
	struct translator to_checkpoint;
	struct buffer carried, carried_metadata;
};

/* All return 0 or a negative errno. */
int segment_load(struct segment *segment);
/* Also writes the checkpoint for the next segment. Each route has its own result.
 * Of `options` only the rules and the mode are read. */
int segment_export(struct segment *segment, struct export_route *routes, size_t route_count,
		   struct export_options options);
void segment_free(struct segment *segment);
