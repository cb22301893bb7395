/* lib/pipeline/trace_past.h: reads some traces back from the spool, by way of its indexes.
 *
 * The events are those that the segment's own pass drained, with their span contexts. Of a slice
 * that rotation cut, only the last piece is given, extended to the whole slice. Repeats may be
 * among them. */
#pragma once

#include "lib/pipeline/trace_query.h"
#include "lib/spool/block.h"

/* Searches a closed segment. An index that is missing or damaged is built first. Returns 0, -ENOENT
 * if the segment is gone, or another negative errno. */
int trace_past_load(const char *state_dir, uint64_t segment, struct trace_query *query);

/* The index of a segment that is still open. It has only the events for which
 * event_has_own_ids() or sample_is_complete() holds. */
struct open_index *open_index_new(const char *state_dir, uint64_t segment);
/* Takes the segment's blocks in order. `catalog` has their entries. */
void open_index_add(struct open_index *index, const struct catalog *catalog,
		    const struct block *block, uint64_t offset);
/* Searches the blocks that were added. The query's catalog is theirs. The events are given as they
 * are stored. Returns 0 or a negative errno. */
int open_index_load(struct open_index *index, struct trace_query *query);
void open_index_free(struct open_index *index);
