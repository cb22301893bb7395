/* lib/timeline/options.h: what a timeline is made with. */
#pragma once

#include "lib/model/counts.h"
#include "lib/model/track_table.h"

struct frame_mapper;
struct span_history;

struct timeline_options {
	struct catalog *catalog;
	/* Counts the events that go no further: properties and stray ends. */
	struct source_counts *source_counts;
	size_t memory_bytes;
	size_t carried_bytes;         /* may be 0; of the checkpoint that will be read into it */
	unsigned checkpoint_halvings; /* halves its limits so many times, to save memory */
	const char *scratch_dir;
	/* Gets the checkpoint, which the next segment passes to timeline_add_carried(). If it is
	 * NULL, open begins become unfinished slices. */
	struct event_consumer *checkpoint_out;
	struct span_history *span_history; /* may be NULL; see traces.h */
	struct frame_mapper *frame_mapper; /* may be NULL; closing calls it */
	int64_t now_ns; /* the segment's wall time, for the age limits of the checkpoint */
};
