/* lib/pipeline/window.h: the events that arrived between two times, read back from the spool.
 *
 * It changes nothing, so it may run beside the daemon, and in another process. */
#pragma once

#include "lib/spool/clock_steps.h"
#include "lib/timeline/timeline.h"

struct window_of_spool {
	/* Set these and zero the rest. */
	int (*open)(void *context, uint64_t segment, const char *kind); /* or a negative errno */
	void *context;
	uint64_t last_segment;
	struct clock_steps steps; /* all times here are on the clock after these */
	int64_t from_ns, to_ns;   /* to the millisecond; `to_ns` is outside */
	int64_t counted_until_ns; /* an event that arrived earlier gets a count of 0 */
	size_t max_catalog_bytes; /* 0 for no limit */
	/* How a slice that began before the window is given. The last two are for a join with older
	 * files, and bring the flows that were open too. */
	enum {
		EARLIER_WHOLE,
		EARLIER_TO_JOIN,  /* whole, and flagged as continued */
		EARLIER_AS_PIECE, /* from where it was cut, and flagged as continued */
	} earlier;

	/* Set by window_find(). */
	uint64_t first_segment;
	int64_t kept_since_ns; /* the spool has all that arrived after this */

	/* That segment and its checkpoint are the next to be removed, so they are held open. 0 for
	 * none, or a negative errno. */
	int first_segment_fd, first_checkpoint_fd;

	bool is_damaged;
};

/* Both return 0 or a negative errno. */
int window_find(struct window_of_spool *window);

/* Adds to `timeline`, which was made with `options`, the events and all that was named or still
 * open when the window began. -E2BIG past `max_catalog_bytes`; -ENOENT if a segment has gone. */
int window_load(struct window_of_spool *window, struct timeline *timeline,
		struct timeline_options options);
void window_free(struct window_of_spool *window);
