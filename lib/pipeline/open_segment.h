/* lib/pipeline/open_segment.h: the segment that is being written, as far as it has been read, and
 * copies of its events in another catalog. */
#pragma once

#include "lib/model/translator.h"
#include "lib/spool/block_file.h"
#include "lib/timeline/timeline.h"

struct open_segment {
	const char *state_dir;
	uint64_t number;
	struct catalog catalog;
	struct track_table track_table; /* only for its properties */
};

void open_segment_init(struct open_segment *segment, const char *state_dir, uint64_t number);
/* Opens the blocks from `offset` to `end_offset`. `catalog` gets their entries, and may be NULL. */
void open_segment_blocks(const struct open_segment *segment, struct block_file *file,
			 struct catalog *catalog, uint64_t offset, uint64_t end_offset);
void open_segment_free(struct open_segment *segment);

/* Copies events into the catalog of `timeline`, which gets the properties of their threads. */
struct event_copier {
	struct open_segment *segment;
	struct timeline *timeline;
	struct translator translator;
	struct buffer copies;
	bool *is_described; /* by the segment's thread */
	size_t described_capacity;
};

struct event_copier event_copier_of(struct open_segment *segment, struct catalog *catalog,
				    struct timeline *timeline);
/* Takes a property that has been read from the segment. */
void event_copier_set_property(struct event_copier *copier, const struct event *property);
/* Gives the thread's properties to `timeline`, which has the copies' catalog. */
void event_copier_describe(struct event_copier *copier, struct timeline *timeline, uint32_t thread);
void event_copier_append(struct event_copier *copier, const struct event *event);
void event_copier_free(struct event_copier *copier);
