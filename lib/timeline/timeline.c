#include "lib/timeline/timeline.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/model/span_args.h"
#include "lib/model/stack.h"
#include "lib/timeline/closing.h"
#include "lib/timeline/drain.h"
#include "lib/timeline/order.h"

#define MAX_LOSS_MARKERS 1024
/* A time that is further ahead of its arrival is in the future. */
#define MAX_LEAD_NS NS_PER_SECOND
/* Few flows finish twice. Once a process has this many finished flows, only those among the
 * segment's last events are candidates for the checkpoint. */
#define FEW_FINISHED_FLOWS 256
#define LAST_EVENTS 4096
/* A large event is held whole while it is written, and a long string in it once more. */
#define COPIES_OF_LARGE_EVENT 2
/* A track takes as much again in the catalogs and the checkpoint as in the track table. */
#define COPIES_OF_TRACK 2
/* What the tracks in a checkpoint are expected to take, by its size. */
#define COPIES_OF_CHECKPOINT 4

static void add_to_tracks(struct ordered_consumer *consumer, const struct event *event,
			  uint32_t order)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_tracks);
	struct process_info *process = process_info_of(&timeline->track_table, event->thread);
	int64_t end_ns = event_end_ns(event);

	/* A slice's end may have come from another process, so this one may not have seen its time.
	 */
	if (unlikely(end_ns > process->last_ns)) {
		if (process->now_ns == process->last_ns && end_ns <= timeline->future_ns &&
		    !timeline->shifts.has_step)
			process->now_ns = end_ns;
		process->last_ns = end_ns;
	}
	timeline_add_whole(timeline, event, order);
}

static void add_left_open(struct ordered_consumer *consumer, const struct event *begin,
			  uint32_t order)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_left_open);

	struct process_info *process = process_info_of(&timeline->track_table, begin->thread);

	if (timeline->options.checkpoint_out) {
		checkpoint_add_candidate(&timeline->checkpoint, begin, order);
		return;
	}
	if (process->heartbeat_ns)
		process->last_ns = MAX(process->last_ns, process->alive_ns);
	timeline_add_piece(timeline, begin, order, begin->ts_ns, EVENT_UNFINISHED);
}

static void add_open_flow(struct ordered_consumer *consumer, const struct event *point,
			  uint32_t order)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_open_flows);

	if (point->flags & EVENT_UNFINISHED || timeline->arrivals - order < LAST_EVENTS ||
	    process_info_of(&timeline->track_table, point->thread)->finished_flows++ <
		    FEW_FINISHED_FLOWS)
		checkpoint_add_candidate(&timeline->checkpoint, point, order);
}

struct timeline *timeline_new(const struct timeline_options *options)
{
	struct timeline *timeline = must_alloc(sizeof(*timeline));
	struct sorter sorter = { .key_context = &timeline->track_table,
				 .memory_bytes = options->memory_bytes / 4,
				 .spare_bytes = &timeline->spare_bytes,
				 .scratch_dir = options->scratch_dir };

	timeline->options = *options;
	timeline->spare_bytes = options->memory_bytes / 2;
	timeline->track_table.catalog = options->catalog;
	timeline->endpoints = timeline->tracks = sorter;
	timeline->endpoints.key_of = order_of_endpoints;
	timeline->tracks.key_of = order_of_tracks;
	timeline->traces = (struct traces){ .sorter = timeline->tracks,
					    .track_table = &timeline->track_table,
					    .source_counts = options->source_counts,
					    .history = options->span_history,
					    .memory_bytes = options->memory_bytes / 4 };
	timeline->arrivals = timeline->carried_order =
		ORDER_OF_ANY_PARENT + 2 * CHECKPOINT_MAX_BEGINS + 1;
	timeline->to_tracks.put = add_to_tracks;
	timeline->to_left_open.put = add_left_open;
	timeline->to_open_flows.put = add_open_flow;
	timeline->future_ns = INT64_MAX;
	timeline->mapped_frames.max_bytes = options->memory_bytes / 4;
	timeline->shifts.catalog = options->catalog;
	timeline->checkpoint = (struct checkpoint){ .track_table = &timeline->track_table,
						    .shifts = &timeline->shifts,
						    .now_ns = options->now_ns,
						    .halvings = options->checkpoint_halvings };
	checkpoint_init(&timeline->checkpoint, options->scratch_dir);
	intervals_init(&timeline->intervals, options->scratch_dir);
	track_table_grow(&timeline->track_table);
	return timeline;
}

/* Few segments have thousands of tracks or an event of a MiB. Those that do are sorted in less
 * memory, by whole MiB, so that finishing them takes about as much as finishing any other. */
static void yield_memory(struct timeline *timeline)
{
	const struct track_table *table = &timeline->track_table;
	size_t largest_bytes =
		MAX(MAX(timeline->endpoints.largest_bytes, timeline->tracks.largest_bytes),
		    timeline->traces.sorter.largest_bytes);
	size_t table_bytes = table->thread_capacity * sizeof(*table->threads) +
			     table->process_capacity * sizeof(*table->processes);
	size_t needed_bytes = MAX(COPIES_OF_TRACK * table_bytes,
				  COPIES_OF_CHECKPOINT * timeline->options.carried_bytes) +
			      COPIES_OF_LARGE_EVENT * largest_bytes;

	if (needed_bytes < timeline->yielded_bytes + MiB)
		return;
	timeline->yielded_bytes = needed_bytes / MiB * MiB;

	size_t share_bytes = timeline->options.memory_bytes / 4;
	size_t left_bytes = MAX(3 * share_bytes, timeline->yielded_bytes + share_bytes / 2) -
			    timeline->yielded_bytes;

	timeline->spare_bytes =
		MIN(timeline->spare_bytes, MAX(left_bytes, share_bytes) - share_bytes);
	sorter_limit(&timeline->endpoints, left_bytes);
	sorter_limit(&timeline->tracks, left_bytes);
	sorter_limit(&timeline->traces.sorter, left_bytes);
}

void timeline_set_arrival(struct timeline *timeline, int64_t arrival_ns)
{
	timeline->future_ns = arrival_ns ? arrival_ns + MAX_LEAD_NS : INT64_MAX;
}

/* Losses of one source and cause add up in the first one's marker. */
static void add_loss(struct timeline *timeline, const struct event *loss)
{
	bool crowded = timeline->loss_offsets.count >= MAX_LOSS_MARKERS;
	uint64_t key = (uint64_t)loss->source << 32 | loss->name;
	size_t end = map_get(&timeline->loss_offsets, key);

	counts_of_source(timeline->options.source_counts, loss->source)->written += loss->count;
	if (!end && crowded)
		end = map_get(&timeline->loss_offsets, key = loss->name);
	if (end) {
		((struct event *)(timeline->losses.data + end) - 1)->number += loss->number;
		return;
	}

	struct event *marker = event_append(&timeline->losses, loss, STR(""), NULL);

	marker->count = 0;
	marker->source = crowded ? 0 : loss->source;
	map_set(&timeline->loss_offsets, key, timeline->losses.len);
}

static void note_presence(struct timeline *timeline, const struct event *event)
{
	struct process_info *process = process_info_of(&timeline->track_table, event->thread);
	struct thread_info *thread = &timeline->track_table.threads[event->thread];

	if (!process->present)
		process->source = event->source;
	process->present = true;
	process->seen_ns = timeline->options.now_ns;
	/* A process's own properties come on any thread number, often one that never runs. */
	if (event->kind != EVENT_PROPERTY || property_is_of_thread(event->property)) {
		thread->present = true;
		thread->seen_ns = timeline->options.now_ns;
	}
}

ALWAYS_INLINE void add_timed(struct timeline *timeline, const struct event *event)
{
	struct process_info *process = process_info_of(&timeline->track_table, event->thread);
	struct thread_info *thread = &timeline->track_table.threads[event->thread];
	int64_t ts_ns = event->ts_ns, end_ns = event_end_ns(event);
	unsigned kind = event->kind, order = ++timeline->arrivals;
	struct sorter *sorter = &timeline->tracks;

	if (unlikely(!thread->present))
		note_presence(timeline, event);
	if (unlikely(!process->timed)) {
		process->timed = timeline->has_times = true;
		process->first_ns = process->last_ns = ts_ns;
		process->now_ns = INT64_MIN;
	}
	if (unlikely(ts_ns < process->first_ns))
		process->first_ns = ts_ns;
	/* settle_times() takes `now_ns` into `last_ns`. */
	if (likely(end_ns <= timeline->future_ns))
		process->now_ns = MAX(process->now_ns, end_ns);
	else
		process->last_ns = MAX(process->last_ns, end_ns);
	if (event_is_in_trace(event)) {
		traces_add(&timeline->traces, event, order);
		return;
	}
	if (!event_is_async(event))
		thread->kinds |= (uint16_t)(1 << kind);
	thread->event_count++;
	if (kind >= EVENT_BEGIN && kind <= EVENT_FLOW_FINISH)
		sorter = &timeline->endpoints;
	sorter_add_in_order(sorter, event, order);
}

/* Gathers the totals by which writers choose an encoding before they see the first sample.
 * Returns the frames that follow those which the previous sample has too. */
static struct str measure_stack(struct track_table *track_table, const struct event *sample,
				const struct event *previous)
{
	struct thread_info *thread = &track_table->threads[sample->thread];

	if (unlikely(thread->unit != UNIT_TICKS)) {
		thread->sample_count++;
		thread->weight_ns += MIN((uint64_t)sample->dur_ns, UINT64_MAX - thread->weight_ns);
		thread->weight_divisor_ns =
			common_divisor((uint64_t)sample->dur_ns, thread->weight_divisor_ns);
	}
	if (!previous || previous->thread != sample->thread)
		return event_stack(sample);

	struct str changed =
		str_after(event_stack(sample),
			  stack_shared_bytes(event_stack(sample), event_stack(previous)));

	thread->stack_bytes += sample->args_bytes;
	thread->changed_stack_bytes += changed.len;
	return changed;
}

static void note_sample(struct timeline *timeline, const struct event *sample,
			const struct event *previous)
{
	struct str changed = measure_stack(&timeline->track_table, sample, previous);

	if (changed.len && timeline->options.frame_mapper)
		mapped_frames_note(&timeline->mapped_frames,
				   catalog_process_of(timeline->options.catalog, sample->thread),
				   changed);
	if (unlikely(sample->flags & EVENT_UNFINISHED))
		intervals_add(&timeline->intervals, sample, previous);
}

static void add_property(struct timeline *timeline, const struct event *property)
{
	struct process_info *process = process_info_of(&timeline->track_table, property->thread);

	if (property->property == PROPERTY_HEARTBEAT) {
		heartbeat_table_add(&timeline->heartbeats, property);
		return;
	}
	note_presence(timeline, property);
	track_table_set_property(&timeline->track_table, property);
	counts_of_source(timeline->options.source_counts, property->source)->written +=
		property->count;
	if (property->property == PROPERTY_MONOTONIC_SHIFT_NS &&
	    shifts_add(&timeline->shifts, property, timeline->arrivals) && process->timed) {
		process->last_ns = MAX(process->last_ns, process->now_ns);
		process->now_ns =
			property->ts_ns <= timeline->future_ns ? property->ts_ns : INT64_MIN;
	}
}

/* Notes the processes whose tracks need a span maker. Few segments have the keys at all. */
static void note_ids_in_args(struct track_table *track_table, struct str events)
{
	struct span_keys keys = span_keys_of(track_table->catalog);
	struct span_args found;

	if (!keys.trace)
		return;
	EACH_EVENT(event, events) {
		struct process_info *process = process_info_of(track_table, event->thread);

		if (event->kind > EVENT_END || !event->args_bytes || event_is_in_trace(event) ||
		    (process->has_trace_ids &&
		     (process->has_span_ids || !(keys.span | keys.parent))) ||
		    !span_args_read(track_table->catalog, keys, event, &found))
			continue;
		process->has_trace_ids |= (found.span.flags & SPAN_TRACE_ID_IN_ARGS) != 0;
		process->has_span_ids |= found.span.span_id || found.span.parent_id;
	}
}

void timeline_add(struct timeline *timeline, struct str events)
{
	const struct event *previous_sample = NULL;

	track_table_grow(&timeline->track_table);
	EACH_EVENT(event, events) {
		if (unlikely(event->kind == EVENT_SAMPLE)) {
			note_sample(timeline, event, previous_sample);
			previous_sample = event;
		}
		if (likely(event->kind < EVENT_PROPERTY)) {
			add_timed(timeline, event);
		} else if (event->kind == EVENT_PROPERTY) {
			add_property(timeline, event);
		} else {
			add_loss(timeline, event);
		}
	}
	note_ids_in_args(&timeline->track_table, events);
	yield_memory(timeline);
}

static void add_carried_property(struct track_table *track_table, const struct event *property)
{
	struct process_info *process = process_info_of(track_table, property->thread);
	int64_t *seen_ns = property_is_of_thread(property->property)
				   ? &track_table->threads[property->thread].seen_ns
				   : &process->seen_ns;
	struct event newer = *property;

	process->runs_ahead |= property->property == PROPERTY_RUNS_AHEAD;
	if (property->property == PROPERTY_LATEST_NS || property->property == PROPERTY_SCRIPTS_NS ||
	    !track_table_get_property(track_table, &newer))
		track_table_set_property(track_table, property);
	*seen_ns = MAX(*seen_ns, property->ts_ns);
	if (!process->source)
		process->source = property->source;
}

void timeline_add_carried(struct timeline *timeline, const struct event *event)
{
	track_table_grow(&timeline->track_table);
	yield_memory(timeline);

	struct process_info *process = process_info_of(&timeline->track_table, event->thread);

	if (event->kind == EVENT_PROPERTY && (event->property == PROPERTY_MONOTONIC_SHIFT_NS ||
					      event->property == PROPERTY_ENDPOINT_SHIFT_NS)) {
		shifts_add_carried(&timeline->shifts, event);
	} else if (event->kind == EVENT_PROPERTY) {
		add_carried_property(&timeline->track_table, event);
	} else if (event_is_flow(event)) {
		sorter_add(&timeline->endpoints, event);
	} else if (event->kind == EVENT_LOSS) {
		add_loss(timeline, event);
	} else if (!process->timed) {
		if (timeline->heartbeats.count)
			note_ids_in_args(&timeline->track_table,
					 (struct str){ (const char *)event, event->size });
		checkpoint_add_candidate(&timeline->checkpoint, event, 0);
	} else if (event->kind == EVENT_COUNTER) {
		sorter_add(&timeline->tracks, event)->ts_ns = process->first_ns;
	} else {
		note_presence(timeline, event);
		note_ids_in_args(&timeline->track_table,
				 (struct str){ (const char *)event, event->size });
		process->first_ns = MIN(process->first_ns, event->ts_ns);
		timeline->track_table.threads[event->thread].kinds |=
			(uint16_t)(!event_is_async(event) << event->kind);
		/* The checkpoint has begins innermost first, so their orders fall. All are below
		 * those of the segment's own events. */
		sorter_add_in_order(&timeline->endpoints, event, --timeline->carried_order);
	}
}

int timeline_close(struct timeline *timeline)
{
	timeline_settle(timeline);
	mapped_frames_look_up(&timeline->mapped_frames, timeline->options.frame_mapper,
			      timeline->options.catalog, &timeline->track_table);
	return timeline->error ? timeline->error : timeline->tracks.error;
}

uint32_t timeline_next_place(const struct timeline *timeline)
{
	return (timeline->arrivals + 1) & ~ORDER_OF_ANY_PARENT;
}

uint32_t timeline_place_of(const struct timeline *timeline, const struct event *event)
{
	uint32_t order = timeline->drained_order;

	/* timeline_add_piece() has inverted it. */
	return (event->flags & EVENT_CONTINUES ? ~order : order) & ~ORDER_OF_ANY_PARENT;
}

struct frame_mapper *timeline_frame_mapper(const struct timeline *timeline)
{
	return timeline->options.frame_mapper;
}

struct track_table *timeline_track_table(struct timeline *timeline)
{
	return &timeline->track_table;
}

uint64_t timeline_bytes(const struct timeline *timeline)
{
	const struct sorter *tracks = &timeline->tracks, *traces = &timeline->traces.sorter;

	return tracks->file_bytes + tracks->used_bytes + traces->file_bytes + traces->used_bytes;
}

bool timeline_is_short_of_memory(const struct timeline *timeline)
{
	return timeline->yielded_bytes > timeline->options.memory_bytes / 2;
}

void timeline_set_depth_first(struct timeline *timeline)
{
	timeline->traces.is_depth_first = true;
}

static void observe(struct event_consumer *consumer, const struct event *event)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_observer);

	timeline->observer->put(timeline->observer, event);
	timeline->observed->put(timeline->observed, event);
}

void timeline_set_observer(struct timeline *timeline, struct event_consumer *observer)
{
	timeline->observer = observer;
	timeline->to_observer.put = observe;
}

int timeline_drain(struct timeline *timeline, struct event_consumer *consumer)
{
	struct checkpoint *checkpoint =
		timeline->options.checkpoint_out ? &timeline->checkpoint : NULL;

	if (timeline->observer) {
		timeline->observed = consumer;
		consumer = &timeline->to_observer;
	}
	consumer = mapped_frames_before(&timeline->mapped_frames, consumer);
	timeline_note_error(timeline, drain_tracks(&timeline->tracks, &timeline->traces, checkpoint,
						   consumer, &timeline->drained_order));
	timeline->observer = NULL;
	if (checkpoint)
		timeline_choose_candidates(timeline);
	timeline->options.checkpoint_out =
		NULL; /* a second drain must not write the checkpoint again */
	return timeline->error ? timeline->error : timeline->tracks.error;
}

void timeline_shrink(struct timeline *timeline)
{
	sorter_free(&timeline->tracks);
	traces_free(&timeline->traces);
}

void timeline_free(struct timeline *timeline)
{
	sorter_free(&timeline->endpoints);
	timeline_shrink(timeline);
	checkpoint_clear(&timeline->checkpoint);
	shifts_free(&timeline->shifts);
	mapped_frames_free(&timeline->mapped_frames);
	intervals_free(&timeline->intervals);
	track_table_free(&timeline->track_table);
	buffer_free(&timeline->losses);
	buffer_free(&timeline->slice);
	map_free(&timeline->loss_offsets);
	heartbeat_table_free(&timeline->heartbeats);
	free(timeline);
}
