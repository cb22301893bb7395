/* lib/model/event_sink.h: takes whole events from the rules, for an output that has no use for
 * lanes. They come track by track, in time order, and a parent before its children. */
#pragma once

#include "lib/model/event.h"
#include "lib/model/track_table.h"

struct event_sink {
	/* The table is final, and is valid until `end` returns. */
	void (*begin)(struct event_sink *sink, const struct track_table *track_table);
	void (*put)(struct event_sink *sink, const struct event *event);
	/* Returns 0 or a negative errno. */
	int (*end)(struct event_sink *sink);
};
