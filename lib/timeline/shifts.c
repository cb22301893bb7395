#include "lib/timeline/shifts.h"

#include <stdlib.h>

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

static const struct shift_change *change_at(const struct shifts *shifts, uint64_t place)
{
	return place ? (const struct shift_change *)shifts->changes.data + (place - 1) : NULL;
}

static const struct shift_change *change_of(const struct shifts *shifts, const struct map *map,
					    uint32_t thread)
{
	return change_at(shifts, map_get(map, catalog_process_of(shifts->catalog, thread)));
}

static void append(struct shifts *shifts, struct map *map, uint64_t key, struct shift_change change)
{
	buffer_append(&shifts->changes, &change, sizeof(change));
	map_set(map, key, shifts->changes.len / sizeof(change));
}

bool shifts_add(struct shifts *shifts, const struct event *property, uint32_t order)
{
	uint32_t process = catalog_process_of(shifts->catalog, property->thread);
	uint32_t previous = (uint32_t)map_get(&shifts->last_of_process, process);
	const struct shift_change *last = change_at(shifts, previous);

	if (last && (last->shift_ns == property->number || last->depth == SHIFTS_MAX_PER_PROCESS))
		return false;
	shifts->newest_shift_ns = property->number;
	append(shifts, &shifts->last_of_process, process,
	       (struct shift_change){ property->number, property->ts_ns, order, previous,
				      last ? last->depth + 1 : 0 });
	return previous;
}

static uint64_t endpoint_key(uint32_t thread, int64_t began_ns)
{
	return hash_pair(thread, (uint64_t)began_ns);
}

void shifts_add_carried(struct shifts *shifts, const struct event *property)
{
	struct shift_change change = { .shift_ns = property->number };

	if (property->property == PROPERTY_ENDPOINT_SHIFT_NS) {
		append(shifts, &shifts->of_carried_endpoint,
		       endpoint_key(property->thread, property->ts_ns), change);
		return;
	}
	append(shifts, &shifts->carried_of_process,
	       catalog_process_of(shifts->catalog, property->thread), change);
	if (!shifts->last_of_process.count)
		shifts->newest_shift_ns = change.shift_ns;
}

/* What must be added to a time that has this shift, to put it on the newest clock. */
static int64_t lag_ns(const struct shifts *shifts, const struct shift_change *change)
{
	int64_t ns = change ? shifts->newest_shift_ns - change->shift_ns : 0;

	return llabs(ns) < MIN_STEP_NS ? 0 : ns;
}

void shifts_settle(struct shifts *shifts)
{
	size_t count = shifts->changes.len / sizeof(struct shift_change);

	for (size_t place = 1; place <= count && shifts->newest_shift_ns; place++)
		shifts->has_step |= lag_ns(shifts, change_at(shifts, place)) != 0;
}

void shifts_free(struct shifts *shifts)
{
	buffer_free(&shifts->changes);
	map_free(&shifts->last_of_process);
	map_free(&shifts->carried_of_process);
	map_free(&shifts->of_carried_endpoint);
}

static bool comes_after(const struct event *endpoint, uint32_t order,
			const struct shift_change *change)
{
	return order > change->order ||
	       (order + 1 >= change->order && endpoint->ts_ns == change->ts_ns);
}

/* NULL if the endpoint's process is on a clock of its own. */
static const struct shift_change *change_before(const struct shifts *shifts,
						const struct event *endpoint, uint32_t order)
{
	const struct shift_change *change = change_at(
		shifts, map_get(&shifts->of_carried_endpoint,
				endpoint_key(endpoint->thread, event_extras(endpoint).began_ns)));

	if (change)
		return change;
	change = change_of(shifts, &shifts->last_of_process, endpoint->thread);
	while (change && change->previous && !comes_after(endpoint, order, change))
		change = change_at(shifts, change->previous);
	if (change && comes_after(endpoint, order, change))
		return change;

	const struct shift_change *carried =
		change_of(shifts, &shifts->carried_of_process, endpoint->thread);

	return carried ? carried : change;
}

static int64_t endpoint_lag_ns(const struct shifts *shifts, const struct event *endpoint,
			       uint32_t order)
{
	return shifts->has_step ? lag_ns(shifts, change_before(shifts, endpoint, order)) : 0;
}

/* Adds, and keeps the result within EVENT_MAX_NS. */
static int64_t moved_ns(int64_t ns, int64_t by_ns)
{
	return MAX(-EVENT_MAX_NS, MIN(ns + by_ns, EVENT_MAX_NS - 1));
}

int64_t shifts_newest_ns(const struct shifts *shifts, const struct event *endpoint, uint32_t order)
{
	return moved_ns(event_extras(endpoint).began_ns, endpoint_lag_ns(shifts, endpoint, order));
}

int64_t shifts_end_ns(const struct shifts *shifts, const struct event *begin, uint32_t begin_order,
		      const struct event *end, uint32_t end_order)
{
	return moved_ns(end->ts_ns, endpoint_lag_ns(shifts, end, end_order) -
					    endpoint_lag_ns(shifts, begin, begin_order));
}

int64_t shifts_now_ns(const struct shifts *shifts, const struct event *begin, uint32_t order,
		      int64_t now_ns)
{
	if (!shifts->has_step)
		return now_ns;
	return moved_ns(now_ns,
			lag_ns(shifts, change_of(shifts, &shifts->last_of_process, begin->thread)) -
				endpoint_lag_ns(shifts, begin, order));
}

static int64_t shift_ns(const struct shift_change *change)
{
	return change ? change->shift_ns : 0;
}

int64_t shifts_of_endpoint_ns(const struct shifts *shifts, const struct event *endpoint,
			      uint32_t order)
{
	return shift_ns(change_before(shifts, endpoint, order));
}

int64_t shifts_of_process_ns(const struct shifts *shifts, uint32_t thread)
{
	return shift_ns(change_of(shifts, &shifts->last_of_process, thread));
}
