#include "lib/pipeline/trigger_matcher.h"

#include <stdlib.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

/* An event that ended longer than this before it arrived is assumed to use another clock. */
#define MAX_DELAY_NS NS_PER_MINUTE

static size_t bucket_of(const struct segment *segment, const struct event *event)
{
	uint32_t place = timeline_place_of(segment->timeline, event);
	size_t low = 0;

	for (size_t high = segment->bucket_count; high - low > 1;) {
		size_t middle = (low + high) / 2;

		if (segment->buckets[middle].first_place <= place)
			low = middle;
		else
			high = middle;
	}
	return low;
}

static void match_event(struct event_consumer *consumer, const struct event *event)
{
	struct trigger_matcher *trigger_matcher =
		CONTAINER_OF(consumer, struct trigger_matcher, consumer);

	/* A slice that spans a rotation is evaluated only once, when it has ended. */
	if (event->kind == EVENT_LOSS || event->flags & EVENT_CONTINUES ||
	    event_is_repeated_value(event) ||
	    evaluate(&trigger_matcher->evaluator, event) != TRUTH_YES)
		return;

	size_t arrival_bucket = bucket_of(trigger_matcher->segment, event);
	struct trigger_match *trigger_match = &trigger_matcher->matches[arrival_bucket];
	int64_t arrival_ns = trigger_matcher->segment->buckets[arrival_bucket].first_ns;
	int64_t end_ns = event_end_ns(event), length_ns = end_ns - event_extras(event).began_ns;
	bool was_delayed = end_ns < arrival_ns && end_ns > arrival_ns - MAX_DELAY_NS;
	int64_t began_ns = MAX((was_delayed ? end_ns : arrival_ns) - length_ns, 0);

	trigger_match->began_ns =
		trigger_match->count++ ? MIN(trigger_match->began_ns, began_ns) : began_ns;
}

void trigger_matcher_init(struct trigger_matcher *trigger_matcher, struct segment *segment,
			  const struct expression *when)
{
	*trigger_matcher = (struct trigger_matcher){
		.consumer = { match_event },
		.segment = segment,
		.evaluation = { .catalog = &segment->catalog,
				.track_table = timeline_track_table(segment->timeline) },
		.matches = must_alloc(segment->bucket_count * sizeof(struct trigger_match)),
	};
	evaluator_init(&trigger_matcher->evaluator, &trigger_matcher->evaluation, when);
}

void trigger_matcher_free(struct trigger_matcher *trigger_matcher)
{
	evaluator_free(&trigger_matcher->evaluator);
	matcher_free(&trigger_matcher->evaluation.matcher);
	free(trigger_matcher->matches);
}
