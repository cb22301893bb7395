/* lib/pipeline/trace_keeping.h: the parts of an export that keep_trace adds. */
#pragma once

#include "lib/pipeline/open_route.h"

/* Makes every route's decisions, before any is opened. */
void decide_for_routes(struct exporter *exporter, struct timeline *timeline);
/* For a route that `has_new_traces`, after the timeline's own events. `frame_mapper` may be NULL.
 */
void backfill_new_traces(struct exporter *exporter, struct open_route *open,
			 struct frame_mapper *frame_mapper);
