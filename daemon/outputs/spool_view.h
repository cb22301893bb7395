/* daemon/outputs/spool_view.h: the spool as the loop saw it when it gave a worker its task. */
#pragma once

#include "daemon/base/clock.h"
#include "daemon/base/state_dir.h"
#include "daemon/config/config.h"
#include "lib/spool/clock_steps.h"

/* An event that arrived this long ago is in the spool. */
#define SPOOLED_AFTER_NS (500 * NS_PER_MS)

struct spool_view {
	struct config *config; /* the task holds a reference */
	struct state_dir *dir;
	uint64_t open_segment;      /* all before it are closed */
	uint64_t last_span_segment; /* later ones have nothing for live steps */
	struct clock_steps steps;
	int64_t boot_shift_ns; /* wall clock minus the time since boot */
	struct frame_mapper
		*frame_mapper; /* only during a pass or a live step, and on its worker */
	bool is_last;          /* the daemon stops after the closed segments */
};

/* The wall-clock time now, ignoring any clock step that is not yet in `steps`. */
static inline int64_t spool_now_ns(const struct spool_view *spool)
{
	return clock_ns(CLOCK_BOOTTIME) + spool->boot_shift_ns;
}

/* These two block on the disk. */

/* `wanted_bytes`, but at most the free space of the spool's disk divided by `divisor`. */
uint64_t spool_disk_budget(const struct spool_view *spool, uint64_t wanted_bytes, unsigned divisor);
/* Returns a time such that every event that arrived before it is in the segments before
 * `next_segment`. */
int64_t spool_settled_ns(const struct spool_view *spool, uint64_t next_segment);
