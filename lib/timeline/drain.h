/* lib/timeline/drain.h: passes on sorted tracks, completing what only their order can tell:
 * which slice a flow point is in, and how long a sample lasts. */
#pragma once

#include "lib/timeline/checkpoint.h"

/* `tracks` is sorted by order_of_tracks. Each counter's last value becomes a candidate for
 * `checkpoint`, unless that is NULL. While `consumer` has an event, `*order` is that event's order.
 */
void drain_tracks(struct sorter *tracks, const struct track_table *track_table,
		  struct checkpoint *checkpoint, struct event_consumer *consumer, uint32_t *order);
