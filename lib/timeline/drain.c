#include "lib/timeline/drain.h"

#include "lib/timeline/binder.h"
#include "lib/timeline/intervals.h"
#include "lib/timeline/order.h"
#include "lib/timeline/span_maker.h"

/* What is known of the track being drained. */
struct drain {
	const struct track_table *track_table;
	struct checkpoint *checkpoint;
	struct event_consumer *consumer;
	uint32_t *order;
	struct ordered_consumer from_binder, from_traces;
	struct binder binder;
	struct traces *traces; /* NULL once they are drained */
	struct span_maker span_maker;
	bool binding, making_spans;
	int error;
	struct buffer previous; /* a sample that waits for the next, or a counter's latest value */
	uint32_t previous_order;
	int64_t stated_gap_ns; /* from the sample before that one, if it stated its length */
};

ALWAYS_INLINE void emit(struct drain *drain, const struct event *event, uint32_t order)
{
	*drain->order = order;
	drain->consumer->put(drain->consumer, event);
}

static NOINLINE void emit_with_span(struct drain *drain, const struct event *event, uint32_t order)
{
	event = span_maker_put(&drain->span_maker, event);
	if (!event_is_in_trace(event))
		emit(drain, event, order);
	else if (!drain->traces->was_drained)
		traces_add(drain->traces, event, order);
}

static void emit_bound(struct ordered_consumer *consumer, const struct event *event, uint32_t order)
{
	struct drain *drain = CONTAINER_OF(consumer, struct drain, from_binder);

	if (unlikely(drain->making_spans))
		emit_with_span(drain, event, order);
	else
		emit(drain, event, order);
}

static void emit_of_trace(struct ordered_consumer *consumer, const struct event *event,
			  uint32_t order)
{
	emit(CONTAINER_OF(consumer, struct drain, from_traces), event, order);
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

	if (unlikely(sample->flags & (EVENT_UNFINISHED | EVENT_HAS_FIELDS))) {
		struct span_context *span = (struct span_context *)span_context_of(sample);

		traces_set_id_on_host(drain->track_table, sample);
		if (span && flags)
			span->flags |= SPAN_LENGTH_ESTIMATED;
		if (flags & EVENT_UNFINISHED)
			sample->dur_ns = nominal_ns(drain, sample, gap_ns);
	}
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
	if (drain->making_spans)
		span_maker_end_track(&drain->span_maker);
}

static void drain_traces(struct drain *drain)
{
	if (drain->traces)
		drain->error = traces_drain(drain->traces, &drain->from_traces);
	drain->traces = NULL;
}

static void begin_track(struct drain *drain, const struct event *first)
{
	const unsigned flow_kinds =
		1 << EVENT_FLOW_START | 1 << EVENT_FLOW_STEP | 1 << EVENT_FLOW_FINISH;
	enum lane_kind lane = lane_kind_of(first);

	if (lane == LANE_SAMPLES)
		drain_traces(drain);
	drain->binding = lane == LANE_THREAD &&
			 drain->track_table->threads[first->thread].kinds & flow_kinds;
	/* The lane of the whole trace mixes processes. */
	drain->making_spans =
		lane == LANE_TRACE
			? drain->span_maker.keys.trace != 0
			: first->kind <= EVENT_FLOW_FINISH &&
				  process_info_of(drain->track_table, first->thread)->has_trace_ids;
}

ALWAYS_INLINE void pass_on(struct drain *drain, struct event *event)
{
	track_table_end_unfinished(drain->track_table, event);
	if (unlikely(drain->making_spans) && event->kind == EVENT_SLICE &&
	    !sorter_order_of(event)) {
		span_maker_put_whole(&drain->span_maker, event);
		return;
	}
	if (drain->binding) {
		binder_put(&drain->binder, event, sorter_order_of(event));
		return;
	}
	if (unlikely(drain->making_spans))
		emit_with_span(drain, event, sorter_order_of(event));
	else if (event->kind != EVENT_SAMPLE)
		emit(drain, event, sorter_order_of(event));
	else if (drain->previous.len)
		release_sample(drain, event);
	if (event->kind == EVENT_SAMPLE || event->kind == EVENT_COUNTER) {
		drain->previous.len = 0;
		drain->previous_order = sorter_order_of(event);
		buffer_append(&drain->previous, event, event->size);
	}
}

int drain_tracks(struct sorter *tracks, struct traces *traces, struct checkpoint *checkpoint,
		 struct event_consumer *consumer, uint32_t *order)
{
	const struct track_table *track_table = traces->track_table;
	struct drain drain = { .track_table = track_table,
			       .traces = traces,
			       .span_maker = { .track_table = track_table,
					       .keys = span_keys_of(track_table->catalog) },
			       .from_traces.put = emit_of_trace,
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
			begin_track(&drain, event);
		}
		pass_on(&drain, event);
	}
	end_track(&drain);
	drain_traces(&drain);
	span_maker_free(&drain.span_maker);
	binder_free(&drain.binder);
	buffer_free(&drain.previous);
	return drain.error;
}
