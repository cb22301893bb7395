/* lib/timeline/arrows.h: joins the points of a flow into arrows.
 *
 * It takes the points of one flow id at a time, in time order. Each arrow gets
 * a number of its own, so that an id used twice, or one source with several
 * targets, is not drawn as a chain. A point on several arrows is passed on once
 * for each, and one on none is passed on as it is. */
#pragma once

#include "lib/model/event.h"

/* Set `points` and zero the rest. */
struct arrows {
	struct event_consumer *points;
	struct buffer tail; /* the point that the next arrow starts from */
	bool tail_passed_on;
	uint64_t count;
};

/* It may change the point's header. */
void arrows_put(struct arrows *arrows, struct event *point);
void arrows_end_flow(struct arrows *arrows);
void arrows_free(struct arrows *arrows);
