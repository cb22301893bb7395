/* lib/pipeline/lookout.h: watches one segment's whole events for those that set off a trigger.
 *
 * Events come track by track, so what it sees is noted against the moment of its arrival, and read
 * in order of time afterwards. */
#pragma once

#include "lib/pipeline/segment.h"
#include "lib/rules/evaluator.h"

struct sighting {
	uint64_t count;
	int64_t began_ns; /* of the earliest, on the wall clock */
};

struct lookout {
	struct event_consumer consumer;
	const struct segment *segment;
	struct evaluation evaluation;
	struct evaluator evaluator;
	struct sighting *sightings; /* one for each of the segment's moments */
};

/* The segment is loaded, with its moments. */
void lookout_init(struct lookout *lookout, struct segment *segment, const struct expression *when);
/* Harmless on a zeroed one. */
void lookout_free(struct lookout *lookout);
