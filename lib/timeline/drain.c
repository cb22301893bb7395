#include "lib/timeline/drain.h"

#include "lib/timeline/binder.h"
#include "lib/timeline/intervals.h"
#include "lib/timeline/order.h"

/* What is known of the track being drained. */
struct drain {
	const struct track_table *track_table;
	struct checkpoint *checkpoint;
	struct event_consumer *consumer;
	uint32_t *order;
	struct ordered_consumer from_binder;
	struct binder binder;
	bool binding;
	struct buffer previous; /* a sample that waits for the next, or a counter's latest value */
	uint32_t previous_order;
	int64_t stated_gap_ns; /* from the sample before that one, if it stated its length */
};

ALWAYS_INLINE void emit(struct drain *drain, const struct event *event, uint32_t order)
{
	*drain->order = order;
	drain->consumer->put(drain->consumer, event);
}

static void emit_bound(struct ordered_consumer *consumer, const struct event *event, uint32_t order)
{
	emit(CONTAINER_OF(consumer, struct drain, from_binder), event, order);
}

/* The length of a sample that states none. After samples that do, it is the gap between the last
 * two. */
static int64_t nominal_ns(const struct drain *drain, const struct event *sample, int64_t gap_ns)
{
	if (drain->stated_gap_ns)
		return MIN(gap_ns, drain->stated_gap_ns);
	return MIN(drain->track_table->threads[sample->thread].interval_ns,
		   EVENT_MAX_NS - 1 - MAX(sample->ts_ns, 0));
}

/* A sample stands for the time up to the next, unless the thread was idle in between. */
static void release_sample(struct drain *drain, const struct event *next)
{
	struct event *sample = (struct event *)drain->previous.data;
	int64_t gap_ns = (next ? next->ts_ns
			       : process_info_of(drain->track_table, sample->thread)->last_ns) -
			 sample->ts_ns;
	unsigned flags = sample->flags & (EVENT_UNFINISHED | EVENT_NOMINAL);

	if (unlikely(flags & EVENT_UNFINISHED))
		sample->dur_ns = nominal_ns(drain, sample, gap_ns);
	if (next &&
	    (gap_ns < sample->dur_ns || (flags && gap_ns / SAMPLE_MAX_INTERVALS < sample->dur_ns)))
		sample->dur_ns = gap_ns;
	sample->flags &= (uint16_t)~flags;
	drain->stated_gap_ns = flags & EVENT_UNFINISHED ? 0 : gap_ns;
	emit(drain, sample, drain->previous_order);
}

static void end_track(struct drain *drain)
{
	const struct event *previous = (const struct event *)drain->previous.data;

	if (drain->binding)
		binder_end_thread(&drain->binder);
	else if (drain->previous.len && previous->kind == EVENT_SAMPLE)
		release_sample(drain, NULL);
	else if (drain->previous.len && drain->checkpoint)
		checkpoint_add_candidate(drain->checkpoint, previous, drain->previous_order);
	drain->previous.len = 0;
	drain->stated_gap_ns = 0;
}

ALWAYS_INLINE void pass_on(struct drain *drain, struct event *event)
{
	if (unlikely(event->flags & EVENT_UNFINISHED) && event->kind == EVENT_SLICE)
		event->dur_ns = MAX(process_info_of(drain->track_table, event->thread)->last_ns -
					    event->ts_ns,
				    0);
	if (drain->binding) {
		binder_put(&drain->binder, event, sorter_order_of(event));
		return;
	}
	if (event->kind != EVENT_SAMPLE)
		emit(drain, event, sorter_order_of(event));
	else if (drain->previous.len)
		release_sample(drain, event);
	if (event->kind == EVENT_SAMPLE || event->kind == EVENT_COUNTER) {
		drain->previous.len = 0;
		drain->previous_order = sorter_order_of(event);
		buffer_append(&drain->previous, event, event->size);
	}
}

void drain_tracks(struct sorter *tracks, const struct track_table *track_table,
		  struct checkpoint *checkpoint, struct event_consumer *consumer, uint32_t *order)
{
	const unsigned flow_kinds =
		1 << EVENT_FLOW_START | 1 << EVENT_FLOW_STEP | 1 << EVENT_FLOW_FINISH;
	struct drain drain = { .track_table = track_table,
			       .checkpoint = checkpoint,
			       .consumer = consumer,
			       .from_binder.put = emit_bound,
			       .binder.next = &drain.from_binder };
	uint64_t track = UINT64_MAX;
	uint32_t counter = 0;

	drain.order = order;
	sorter_rewind(tracks);
	for (struct event *event; (event = sorter_next(tracks));) {
		if (unlikely(sorter_group(tracks) != track || counter_of(event) != counter)) {
			end_track(&drain);
			track = sorter_group(tracks);
			counter = counter_of(event);
			drain.binding = lane_kind_of(event) == LANE_THREAD &&
					track_table->threads[event->thread].kinds & flow_kinds;
		}
		pass_on(&drain, event);
	}
	end_track(&drain);
	binder_free(&drain.binder);
	buffer_free(&drain.previous);
}
