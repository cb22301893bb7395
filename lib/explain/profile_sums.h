/* lib/explain/profile_sums.h: the CPU time that the rows of pprof profiles give each span.
 *
 * A row is a sum with no time of its own, so it cannot be looked up as other samples are. */
#pragma once

#include "lib/base/spilled_map.h"
#include "lib/model/span_context.h"

static inline uint64_t span_key(struct trace_id trace_id, uint64_t span_id)
{
	return hash_pair(span_id, trace_id_hash(trace_id));
}

static inline bool sample_is_profile_row(const struct event *sample)
{
	return sample->category;
}

/* `function` is the frame to blame for the row, or 0. Rows of other types than CPU are ignored. */
void profile_sums_add(struct spilled_map *sums, const struct catalog *catalog,
		      const struct event *row, uint32_t function);
/* Returns the span's time, and sets `function` to the one that has most of it. */
int64_t profile_sums_of_span(struct spilled_map *sums, const struct span_context *span,
			     uint32_t *function);
