#include "lib/pipeline/lookout.h"

#include <stdlib.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* An event that says it ended longer than this before it arrived is on a clock of its own. */
#define MAX_DELAY_NS NS_PER_MINUTE

static size_t moment_of(const struct segment *segment, const struct event *event)
{
	uint32_t place = timeline_place_of(event);
	size_t low = 0;

	for (size_t high = segment->moment_count; high - low > 1;) {
		size_t middle = (low + high) / 2;

		if (segment->moments[middle].first_place <= place)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static void see(struct event_consumer *consumer, const struct event *event)
{
	struct lookout *lookout = CONTAINER_OF(consumer, struct lookout, consumer);

	/* A slice that a rotation cuts is judged once, when it has ended. */
	if (event->kind == EVENT_LOSS || event->flags & EVENT_CONTINUES ||
	    event_is_repeated_value(event) || evaluate(&lookout->evaluator, event) != TRUTH_YES)
		return;

	size_t moment = moment_of(lookout->segment, event);
	struct sighting *sighting = &lookout->sightings[moment];
	int64_t arrival_ns = lookout->segment->moments[moment].first_ns;
	int64_t end_ns = event_end_ns(event), length_ns = end_ns - event_extras(event).began_ns;
	bool was_delayed = end_ns < arrival_ns && end_ns > arrival_ns - MAX_DELAY_NS;
	int64_t began_ns = MAX((was_delayed ? end_ns : arrival_ns) - length_ns, 0);

	sighting->began_ns = sighting->count++ ? MIN(sighting->began_ns, began_ns) : began_ns;
}

void lookout_init(struct lookout *lookout, struct segment *segment, const struct expression *when)
{
	*lookout = (struct lookout){
		.consumer = { see },
		.segment = segment,
		.evaluation = { .catalog = &segment->catalog,
				.track_table = timeline_track_table(segment->timeline) },
		.sightings = must_alloc(segment->moment_count * sizeof(struct sighting)),
	};
	evaluator_init(&lookout->evaluator, &lookout->evaluation, when);
}

void lookout_free(struct lookout *lookout)
{
	evaluator_free(&lookout->evaluator);
	matcher_free(&lookout->evaluation.matcher);
	free(lookout->sightings);
}
