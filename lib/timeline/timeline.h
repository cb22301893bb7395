/* lib/timeline/timeline.h: puts one segment's events in order, in bounded memory.
 *
 * Add events in any order, close it, and drain it. Out come whole slices with
 * their flow points, instants, counters, samples and losses, track by track. In
 * a track they are in time order, and a parent comes before its children.
 * Samples come after all else. */
#pragma once

#include "lib/model/counts.h"
#include "lib/model/track_table.h"

struct timeline_options {
	struct catalog *catalog;
	struct source_counts
		*source_counts; /* gets the events that end here: properties and stray ends */
	size_t memory_bytes;
	unsigned checkpoint_halvings; /* of its limits, where memory is short */
	const char *scratch_dir;
	/* Gets what the next segment must add as carried. With none, open begins
	 * stay unfinished. */
	struct event_consumer *checkpoint_out;
	int64_t now_ns; /* the segment's wall time, by which carried things age */
};

struct timeline *timeline_new(const struct timeline_options *options);
/* The events that are added next had all arrived by this wall time, or 0 if it is unknown. Any that
 * is dated later neither cuts nor ages the open slices of its process. */
void timeline_set_arrival(struct timeline *timeline, int64_t arrival_ns);
void timeline_add(struct timeline *timeline, struct str events);
/* Call after the segment's own events are in. */
void timeline_add_carried(struct timeline *timeline, const struct event *event);
/* Events have rising places as they are added, and a drained slice has that of its end. */
uint32_t timeline_next_place(const struct timeline *timeline);
/* Of the event that is being drained. */
uint32_t timeline_place_of(const struct timeline *timeline, const struct event *event);

/* Pairs, cuts and sorts. Returns 0 or a negative errno from the scratch files, as does draining. */
int timeline_close(struct timeline *timeline);
/* Valid from closing on. */
struct track_table *timeline_track_table(struct timeline *timeline);
/* Of the events to be drained. */
uint64_t timeline_bytes(const struct timeline *timeline);
/* May be repeated. */
int timeline_drain(struct timeline *timeline, struct event_consumer *consumer);
/* Gives back the sorting memory once there will be no more draining. */
void timeline_shrink(struct timeline *timeline);
void timeline_free(struct timeline *timeline);
