/* lib/pipeline/open_look_back.h: reads the earlier spans of some traces back from the open segment.
 */
#pragma once

#include "lib/pipeline/open_segment.h"
#include "lib/pipeline/trace_query.h"

struct open_look_back {
	struct open_segment *segment;
	bool has_samples; /* complete samples are read back too */
	struct open_index *index;
	uint64_t indexed_offset;
};

struct open_look_back open_look_back_of(struct open_segment *segment, bool has_samples);
/* Searches the blocks before `end_offset`, whose entries the segment's catalog has. `copier` copies
 * into the query's catalog. Returns 0 or a negative errno. */
int open_look_back_load(struct open_look_back *look_back, uint64_t end_offset,
			struct event_copier *copier, struct trace_query *query);
void open_look_back_free(struct open_look_back *look_back);
