/* lib/timeline/timeline.h: puts one segment's events in order, in bounded memory.
 *
 * Add events in any order, close it, and drain it. Out come whole slices with
 * their flow points, instants, counters, samples and losses, track by track. In
 * a track they are in time order, and a parent comes before its children.
 * Spans follow, trace by trace, and samples come last. */
#pragma once

#include "lib/timeline/options.h"

struct timeline *timeline_new(const struct timeline_options *options);
/* The events that are added next had all arrived by this wall time, or 0 if it is unknown. Any that
 * is dated later neither cuts nor ages the open slices of its process. */
void timeline_set_arrival(struct timeline *timeline, int64_t arrival_ns);
void timeline_add(struct timeline *timeline, struct str events);
/* Adds an event of the previous segment's checkpoint. Call it after adding the segment's own
 * events. */
void timeline_add_carried(struct timeline *timeline, const struct event *event);
/* Events are numbered as they are added. This is the number, or place, of the next one. */
uint32_t timeline_next_place(const struct timeline *timeline);
/* The place of the event that is being drained. A slice made of a begin and an end has that of its
 * end, and an open piece that of its begin. */
uint32_t timeline_place_of(const struct timeline *timeline, const struct event *event);

/* Pairs, cuts and sorts. Returns 0 or a negative errno from the scratch files, as does draining. */
int timeline_close(struct timeline *timeline);
struct frame_mapper *timeline_frame_mapper(const struct timeline *timeline);
/* Valid from closing on. */
struct track_table *timeline_track_table(struct timeline *timeline);
/* The size of the events that draining will give. */
uint64_t timeline_bytes(const struct timeline *timeline);
/* Whether its tracks and its largest event need more than half of its memory. */
bool timeline_is_short_of_memory(const struct timeline *timeline);
/* From now on a trace is drained depth first: a span, its instants, and its children by start.
 * Otherwise its events come as they arrived, which is quicker. */
void timeline_set_depth_first(struct timeline *timeline);
/* The next drain shows each event to `observer` before its own consumer. */
void timeline_set_observer(struct timeline *timeline, struct event_consumer *observer);
/* May be called more than once. */
int timeline_drain(struct timeline *timeline, struct event_consumer *consumer);
/* Gives back the sorting memory once there will be no more draining. */
void timeline_shrink(struct timeline *timeline);
void timeline_free(struct timeline *timeline);
