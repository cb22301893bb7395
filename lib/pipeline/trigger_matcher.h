/* lib/pipeline/trigger_matcher.h: watches one segment's whole events for those that set off a
 * trigger.
 *
 * Events come track by track, so what it sees is noted against the arrival bucket of its arrival,
 * and read in order of time afterwards. */
#pragma once

#include "lib/pipeline/segment.h"
#include "lib/rules/evaluator.h"

struct trigger_match {
	uint64_t count;
	int64_t began_ns; /* of the earliest, on the wall clock */
};

struct trigger_matcher {
	struct event_consumer consumer;
	const struct segment *segment;
	struct evaluation evaluation;
	struct evaluator evaluator;
	struct trigger_match *matches; /* one for each of the segment's arrival buckets */
};

/* The segment is loaded, with its arrival buckets. */
void trigger_matcher_init(struct trigger_matcher *trigger_matcher, struct segment *segment,
			  const struct expression *when);
/* Harmless on a zeroed one. */
void trigger_matcher_free(struct trigger_matcher *trigger_matcher);
