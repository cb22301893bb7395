#include "lib/timeline/clock_steps.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* Each run of the daemon measures the shift anew, and finds it a little different. */
#define MIN_STEP_NS NS_PER_MS

struct shift_change {
	int64_t shift_ns;
	int64_t ts_ns;     /* of the first event with that shift */
	uint32_t order;    /* of that event, or of a flow point that it brought along */
	uint32_t previous; /* 1 + the index of the process's change before, or 0 */
	uint32_t depth;    /* how many come before it */
};

static const struct shift_change *change_at(const struct clock_steps *steps, uint64_t place)
{
	return place ? &steps->changes[place - 1] : NULL;
}

static const struct shift_change *change_of(const struct clock_steps *steps, const struct map *map,
					    uint32_t thread)
{
	return change_at(steps, map_get(map, catalog_process_of(steps->catalog, thread)));
}

static void append(struct clock_steps *steps, struct map *map, uint64_t key,
		   struct shift_change change)
{
	ARRAY_RESERVE(steps->changes, steps->capacity, steps->count + 1);
	steps->changes[steps->count++] = change;
	map_set(map, key, steps->count);
}

bool clock_steps_add(struct clock_steps *steps, const struct event *property, uint32_t order)
{
	uint32_t process = catalog_process_of(steps->catalog, property->thread);
	uint32_t previous = (uint32_t)map_get(&steps->last_of_process, process);
	const struct shift_change *last = change_at(steps, previous);

	if (last &&
	    (last->shift_ns == property->number || last->depth == CLOCK_STEPS_MAX_PER_PROCESS))
		return false;
	steps->newest_shift_ns = property->number;
	append(steps, &steps->last_of_process, process,
	       (struct shift_change){ property->number, property->ts_ns, order, previous,
				      last ? last->depth + 1 : 0 });
	return previous;
}

static uint64_t edge_key(uint32_t thread, int64_t began_ns)
{
	return hash_pair(thread, (uint64_t)began_ns);
}

void clock_steps_add_carried(struct clock_steps *steps, const struct event *property)
{
	struct shift_change change = { .shift_ns = property->number };

	if (property->property == PROPERTY_EDGE_SHIFT_NS) {
		append(steps, &steps->of_carried_edge, edge_key(property->thread, property->ts_ns),
		       change);
		return;
	}
	append(steps, &steps->carried_of_process,
	       catalog_process_of(steps->catalog, property->thread), change);
	if (!steps->last_of_process.count)
		steps->newest_shift_ns = change.shift_ns;
}

/* What must be added to a time that has this shift, to put it on the newest clock. */
static int64_t lag_ns(const struct clock_steps *steps, const struct shift_change *change)
{
	int64_t ns = change ? steps->newest_shift_ns - change->shift_ns : 0;

	return llabs(ns) < MIN_STEP_NS ? 0 : ns;
}

void clock_steps_settle(struct clock_steps *steps)
{
	for (size_t i = 0; i < steps->count && steps->newest_shift_ns; i++)
		steps->any |= lag_ns(steps, &steps->changes[i]) != 0;
}

void clock_steps_free(struct clock_steps *steps)
{
	free(steps->changes);
	map_free(&steps->last_of_process);
	map_free(&steps->carried_of_process);
	map_free(&steps->of_carried_edge);
}

static bool comes_after(const struct event *edge, const struct shift_change *change)
{
	return edge->order > change->order ||
	       (edge->order + 1 >= change->order && edge->ts_ns == change->ts_ns);
}

/* NULL if the edge's process is on a clock of its own. */
static const struct shift_change *change_before(const struct clock_steps *steps,
						const struct event *edge)
{
	const struct shift_change *change =
		change_at(steps, map_get(&steps->of_carried_edge,
					 edge_key(edge->thread, event_extras(edge).began_ns)));

	if (change)
		return change;
	change = change_of(steps, &steps->last_of_process, edge->thread);
	while (change && change->previous && !comes_after(edge, change))
		change = change_at(steps, change->previous);
	if (change && comes_after(edge, change))
		return change;

	const struct shift_change *carried =
		change_of(steps, &steps->carried_of_process, edge->thread);

	return carried ? carried : change;
}

static int64_t edge_lag_ns(const struct clock_steps *steps, const struct event *edge)
{
	return steps->any ? lag_ns(steps, change_before(steps, edge)) : 0;
}

/* A time at the limit stays within it. */
static int64_t moved_ns(int64_t ns, int64_t by_ns)
{
	return MAX(-EVENT_MAX_NS, MIN(ns + by_ns, EVENT_MAX_NS - 1));
}

int64_t clock_steps_newest_ns(const struct clock_steps *steps, const struct event *edge)
{
	return moved_ns(event_extras(edge).began_ns, edge_lag_ns(steps, edge));
}

int64_t clock_steps_end_ns(const struct clock_steps *steps, const struct event *begin,
			   const struct event *end)
{
	return moved_ns(end->ts_ns, edge_lag_ns(steps, end) - edge_lag_ns(steps, begin));
}

int64_t clock_steps_now_ns(const struct clock_steps *steps, const struct event *begin,
			   int64_t now_ns)
{
	if (!steps->any)
		return now_ns;
	return moved_ns(now_ns,
			lag_ns(steps, change_of(steps, &steps->last_of_process, begin->thread)) -
				edge_lag_ns(steps, begin));
}

static int64_t shift_ns(const struct shift_change *change)
{
	return change ? change->shift_ns : 0;
}

int64_t clock_steps_edge_shift_ns(const struct clock_steps *steps, const struct event *edge)
{
	return shift_ns(change_before(steps, edge));
}

int64_t clock_steps_process_shift_ns(const struct clock_steps *steps, uint32_t thread)
{
	return shift_ns(change_of(steps, &steps->last_of_process, thread));
}
