/* lib/spool/clock_steps.h: the times that the wall clock was set while the spool was written.
 *
 * Arrival times are stored on the wall clock, and a step starts a new segment. Adding the later
 * steps to a stored time says how long ago it really was. */
#pragma once

#include <stdint.h>

/* Of the metadata entry that holds a `struct clock_steps`. */
#define CLOCK_STEPS_KEY UINT64_C(2)
#define CLOCK_STEPS_MAX 16

/* Stored as it is. A zeroed one has none. */
struct clock_steps {
	struct clock_step {
		uint64_t segment; /* the first on the new clock */
		int64_t ns;
	} items[CLOCK_STEPS_MAX]; /* newest first */
};

/* Past the limit, the oldest is forgotten. */
static inline void clock_steps_add(struct clock_steps *steps, struct clock_step step)
{
	for (int i = CLOCK_STEPS_MAX - 1; i > 0; i--)
		steps->items[i] = steps->items[i - 1];
	steps->items[0] = step;
}

/* What to add to a time of that segment to have it on the present clock. */
static inline int64_t clock_steps_since(const struct clock_steps *steps, uint64_t segment)
{
	int64_t ns = 0;

	for (int i = 0; i < CLOCK_STEPS_MAX && steps->items[i].segment > segment; i++)
		ns += steps->items[i].ns;
	return ns;
}
