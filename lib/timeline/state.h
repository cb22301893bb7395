/* lib/timeline/state.h: what a timeline holds, for timeline.c, which fills and drains it, and for
 * closing.c. */
#pragma once

#include "lib/timeline/checkpoint.h"
#include "lib/timeline/heartbeat_table.h"
#include "lib/timeline/intervals.h"
#include "lib/timeline/mapped_frames.h"
#include "lib/timeline/options.h"
#include "lib/timeline/traces.h"

struct timeline {
	struct timeline_options options;
	struct track_table track_table;
	struct sorter endpoints, tracks;
	struct traces traces;
	size_t spare_bytes;   /* for whichever sorter fills first: few traces need both */
	size_t yielded_bytes; /* by the sorters, to the track table and to large events */
	struct checkpoint checkpoint;
	struct shifts shifts;
	struct intervals intervals;
	struct mapped_frames mapped_frames;
	struct ordered_consumer to_tracks, to_left_open, to_open_flows;
	struct event_consumer *observer, *observed, to_observer;
	uint32_t arrivals, carried_order, drained_order;
	int64_t future_ns; /* later times are in the future */
	bool has_times;
	struct buffer losses, slice;
	struct map loss_offsets;
	struct heartbeat_table heartbeats;
	int error;
};

static inline void timeline_note_error(struct timeline *timeline, int err)
{
	timeline->error = timeline->error ? timeline->error : err;
}

/* For a slice, or any other event that needs no pairing. */
void timeline_add_whole(struct timeline *timeline, const struct event *event, uint32_t order);
void timeline_add_piece(struct timeline *timeline, const struct event *begin, uint32_t order,
			int64_t end_ns, unsigned flags);
/* Adds a continued piece once more, from its begin, for the span maker: see drain.h. */
void timeline_add_from_begin(struct timeline *timeline, const struct event *piece);
