/* lib/timeline/flow_linker.h: joins the points of a flow in links, which viewers draw as arrows.
 *
 * It takes the points of one flow id at a time, in time order. A link goes from its tail to its
 * head. Each gets a number of its own, so that an id used twice, or one tail with several heads, is
 * not drawn as a chain. A point is passed on once for each of its links, or once if it has none.
 *
 * The other end of a link may be in a later segment. So a flow's last tail, and a head that has no
 * tail, get a number anyway and go into the checkpoint. The point that completes the link takes the
 * same number, and the two are joined when the files are read together. */
#pragma once

#include "lib/timeline/ordered_event.h"

/* Set the first group and zero the rest. */
struct flow_linker {
	struct ordered_consumer *points;
	/* NULL unless another segment follows. Gets the points for the checkpoint. Those that lack
	 * their other end are EVENT_UNFINISHED. */
	struct ordered_consumer *left_open;
	uint64_t last_number; /* with `left_open`, far from that of any other segment */

	struct buffer tail; /* the point at which the next link starts, with its last `flow_link` */
	uint32_t tail_order;
	bool tail_passed_on, tail_has_head;
	struct buffer copy;
};

/* It may change the point's header. */
void flow_linker_put(struct flow_linker *flow_linker, struct event *point, uint32_t order);
void flow_linker_end_flow(struct flow_linker *flow_linker);
void flow_linker_free(struct flow_linker *flow_linker);
