#include "lib/timeline/timeline.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/model/stack.h"
#include "lib/timeline/arrows.h"
#include "lib/timeline/drain.h"
#include "lib/timeline/order.h"
#include "lib/timeline/pairing.h"

#define MAX_LOSS_MARKERS 1024

struct timeline {
	struct timeline_options options;
	struct roster roster;
	struct sorter edges, tracks;
	size_t spare_bytes; /* most traces are mainly of one kind or the other */
	struct carry carry;
	struct event_consumer to_tracks, to_left_open;
	uint32_t arrivals, carried_order;
	bool has_times;
	struct buffer losses, slice;
	struct map loss_offsets;
	int error;
};

static void add_to_tracks(struct event_consumer *consumer, const struct event *event)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_tracks);
	struct roster_process *process = roster_process_of(&timeline->roster, event->thread);

	/* Its end may have come from another process. */
	process->last_ns = MAX(process->last_ns, event_end_ns(event));
	sorter_add(&timeline->tracks, event);
}

static void add_piece(struct timeline *timeline, const struct event *begin, int64_t end_ns,
		      unsigned flags)
{
	struct event *piece = slice_of_begin(&timeline->slice, begin, end_ns, flags);

	/* Of two equal slices the later is the parent: here that is the one begun first. */
	piece->order = ~begin->order | ORDER_OF_ANY_PARENT;
	sorter_add(&timeline->tracks, piece);
}

static void add_left_open(struct event_consumer *consumer, const struct event *begin)
{
	struct timeline *timeline = CONTAINER_OF(consumer, struct timeline, to_left_open);

	if (timeline->options.carry_out)
		carry_offer(&timeline->carry, begin);
	else
		add_piece(timeline, begin, begin->ts_ns, EVENT_UNFINISHED);
}

struct timeline *timeline_new(const struct timeline_options *options)
{
	struct timeline *timeline = must_alloc(sizeof(*timeline));
	struct sorter sorter = { .key_context = &timeline->roster,
				 .memory_bytes = options->memory_bytes / 4,
				 .spare_bytes = &timeline->spare_bytes,
				 .scratch_dir = options->scratch_dir };

	timeline->options = *options;
	timeline->spare_bytes = options->memory_bytes / 2;
	timeline->roster.catalog = options->catalog;
	timeline->edges = timeline->tracks = sorter;
	timeline->edges.key_of = order_of_edges;
	timeline->tracks.key_of = order_of_tracks;
	timeline->arrivals = timeline->carried_order =
		ORDER_OF_ANY_PARENT + 2 * CARRY_MAX_BEGINS + 1;
	timeline->to_tracks.put = add_to_tracks;
	timeline->to_left_open.put = add_left_open;
	carry_init(&timeline->carry, &timeline->roster, options->now_ns, options->scratch_dir);
	timeline->carry.halvings = options->carry_halvings;
	roster_catch_up(&timeline->roster);
	return timeline;
}

/* Losses of one source and cause add up in the first one's marker. */
static void add_loss(struct timeline *timeline, const struct event *loss)
{
	bool crowded = timeline->loss_offsets.count >= MAX_LOSS_MARKERS;
	uint64_t key = (uint64_t)loss->source << 32 | loss->name;
	size_t end = map_get(&timeline->loss_offsets, key);

	tally_of(timeline->options.tally, loss->source)->written += loss->count;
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
	struct roster_process *process = roster_process_of(&timeline->roster, event->thread);
	struct roster_thread *thread = &timeline->roster.threads[event->thread];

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
	struct roster_process *process = roster_process_of(&timeline->roster, event->thread);
	struct roster_thread *thread = &timeline->roster.threads[event->thread];
	int64_t ts_ns = event->ts_ns, end_ns = event_end_ns(event);
	unsigned kind = event->kind, order = ++timeline->arrivals;
	struct sorter *sorter = &timeline->tracks;

	if (unlikely(!thread->present))
		note_presence(timeline, event);
	if (unlikely(!process->timed)) {
		process->timed = timeline->has_times = true;
		process->first_ns = process->last_ns = ts_ns;
	}
	if (unlikely(ts_ns < process->first_ns))
		process->first_ns = ts_ns;
	process->last_ns = MAX(process->last_ns, end_ns);
	if (!event_is_async(event))
		thread->kinds |= (uint16_t)(1 << kind);
	thread->event_count++;
	if (kind >= EVENT_BEGIN && kind <= EVENT_FLOW_FINISH) {
		process->unended += (kind == EVENT_BEGIN) - (kind == EVENT_END);
		sorter = &timeline->edges;
	}
	sorter_add(sorter, event)->order = order;
}

/* A writer that has a choice of encodings needs to know this before it starts. */
static void measure_stack(struct roster *roster, const struct event *sample,
			  const struct event *previous)
{
	struct roster_thread *thread = &roster->threads[sample->thread];

	if (unlikely(thread->unit != UNIT_TICKS)) {
		thread->sample_count++;
		thread->weight_ns += MIN((uint64_t)sample->dur_ns, UINT64_MAX - thread->weight_ns);
		thread->weight_divisor_ns =
			common_divisor((uint64_t)sample->dur_ns, thread->weight_divisor_ns);
	}
	if (!previous || previous->thread != sample->thread)
		return;
	thread->stack_bytes += sample->args_bytes;
	thread->changed_stack_bytes +=
		sample->args_bytes - stack_shared_bytes(event_stack(sample), event_stack(previous));
}

void timeline_add(struct timeline *timeline, struct str events)
{
	const struct event *previous_sample = NULL;

	roster_catch_up(&timeline->roster);
	EACH_EVENT(event, events) {
		if (unlikely(event->kind == EVENT_SAMPLE)) {
			measure_stack(&timeline->roster, event, previous_sample);
			previous_sample = event;
		}
		if (likely(event->kind < EVENT_PROPERTY)) {
			add_timed(timeline, event);
		} else if (event->kind == EVENT_PROPERTY) {
			note_presence(timeline, event);
			roster_set_property(&timeline->roster, event);
			tally_of(timeline->options.tally, event->source)->written += event->count;
		} else {
			add_loss(timeline, event);
		}
	}
}

static void add_carried_property(struct roster *roster, const struct event *property)
{
	struct roster_process *process = roster_process_of(roster, property->thread);
	int64_t *seen_ns = property_is_of_thread(property->property)
				   ? &roster->threads[property->thread].seen_ns
				   : &process->seen_ns;
	struct event newer = *property;

	if (property->property == PROPERTY_LATEST_NS || !roster_get_property(roster, &newer))
		roster_set_property(roster, property);
	*seen_ns = MAX(*seen_ns, property->ts_ns);
	if (!process->source)
		process->source = property->source;
}

void timeline_add_carried(struct timeline *timeline, const struct event *event)
{
	roster_catch_up(&timeline->roster);

	struct roster_process *process = roster_process_of(&timeline->roster, event->thread);

	process->unended += event->kind == EVENT_BEGIN;
	if (event->kind == EVENT_PROPERTY) {
		add_carried_property(&timeline->roster, event);
	} else if (event->kind == EVENT_LOSS) {
		add_loss(timeline, event);
	} else if (!process->timed) {
		carry_offer(&timeline->carry, event);
	} else if (event->kind == EVENT_COUNTER) {
		struct event *again = sorter_add(&timeline->tracks, event);

		again->ts_ns = process->first_ns;
		again->order = 0;
	} else {
		note_presence(timeline, event);
		process->first_ns = MIN(process->first_ns, event->ts_ns);
		timeline->roster.threads[event->thread].kinds |=
			(uint16_t)(!event_is_async(event) << event->kind);
		/* They come innermost first, and before all of the segment's own. */
		sorter_add(&timeline->edges, event)->order = --timeline->carried_order;
	}
}

static void pair_edges(struct timeline *timeline)
{
	struct pairing pairing = { .catalog = timeline->options.catalog,
				   .tally = timeline->options.tally,
				   .slices = &timeline->to_tracks,
				   .left_open = &timeline->to_left_open };
	struct arrows arrows = { .points = &timeline->to_tracks };
	uint64_t group = 0;

	sorter_rewind(&timeline->edges);
	for (;;) {
		struct event *edge = sorter_next(&timeline->edges);

		if (!edge || sorter_group(&timeline->edges) != group) {
			pairing_end_stack(&pairing);
			arrows_end_flow(&arrows);
		}
		if (!edge)
			break;
		group = sorter_group(&timeline->edges);
		if (event_is_flow(edge))
			arrows_put(&arrows, edge);
		else
			pairing_put(&pairing, edge);
	}
	pairing_free(&pairing);
	arrows_free(&arrows);
}

/* Hands on a copy that answers for no received event, and knows when it first began. */
static void carry_on(struct timeline *timeline, const struct event *event, int64_t ts_ns)
{
	struct event_extras extras = event_extras(event);
	struct event header = *event;

	if (event->kind == EVENT_BEGIN || event->kind == EVENT_COUNTER) {
		header.flags = (uint16_t)((header.flags & ~EVENT_HAS_CPU) | EVENT_CONTINUED);
		header.count = 0;
	}
	header.ts_ns = ts_ns;
	buffer_reset(&timeline->slice, MiB);
	timeline->options.carry_out->put(
		timeline->options.carry_out,
		event_append(&timeline->slice, &header, event_args(event), &extras));
}

static void cut_begin(struct timeline *timeline, const struct event *begin, bool kept)
{
	const struct roster_process *process = roster_process_of(&timeline->roster, begin->thread);
	int64_t cut_ns = process->timed ? MAX(process->last_ns, begin->ts_ns) : begin->ts_ns;

	if (process->timed && (cut_ns > begin->ts_ns || !(begin->flags & EVENT_CONTINUED)))
		add_piece(timeline, begin, cut_ns, kept ? EVENT_CONTINUES : EVENT_UNFINISHED);
	if (kept)
		carry_on(timeline, begin, cut_ns);
	else
		tally_of(timeline->options.tally, begin->source)->reasons[REASON_BEGIN_GIVEN_UP]++;
}

/* Gives each offer its fate, and leaves the carry ready for more. */
static void settle_offers(struct timeline *timeline)
{
	struct carry *carry = &timeline->carry;
	bool kept;

	sorter_rewind(&carry->offers);
	for (const struct event *offer; (offer = carry_next(carry, &kept));) {
		if (offer->kind == EVENT_BEGIN)
			cut_begin(timeline, offer, kept);
		else if (kept)
			carry_on(timeline, offer, offer->ts_ns);
	}

	int err = sorter_free(&carry->offers);

	timeline->error = timeline->error ? timeline->error : err;
}

/* A marker stays within the times of the file, whichever clock its own is on. */
static void place_losses(struct timeline *timeline)
{
	struct roster_process *marker_owner = &timeline->roster.processes[0];
	uint32_t count = catalog_count(timeline->options.catalog, TABLE_PROCESSES);
	struct str losses = buffer_str(&timeline->losses);

	for (uint32_t i = 1; i < count; i++) {
		const struct roster_process *process = &timeline->roster.processes[i];

		if (process->timed &&
		    (!marker_owner->timed || process->axis_end_ns > marker_owner->axis_end_ns))
			*marker_owner =
				(struct roster_process){ .timed = true,
							 .axis_start_ns = process->axis_start_ns,
							 .axis_end_ns = process->axis_end_ns };
	}
	EACH_EVENT(loss, losses) {
		if (timeline->has_times || !timeline->options.carry_out)
			sorter_add(&timeline->tracks, loss)->ts_ns =
				MAX(marker_owner->axis_start_ns,
				    MIN(loss->ts_ns, marker_owner->axis_end_ns));
		else
			carry_offer(&timeline->carry, loss);
	}
}

int timeline_close(struct timeline *timeline)
{
	roster_catch_up(&timeline->roster);
	pair_edges(timeline);
	roster_settle(&timeline->roster);
	timeline->error = sorter_free(&timeline->edges);
	place_losses(timeline);
	if (timeline->options.carry_out) {
		carry_offer_properties(&timeline->carry);
		settle_offers(timeline);
	}
	return timeline->error ? timeline->error : timeline->tracks.error;
}

uint32_t timeline_next_place(const struct timeline *timeline)
{
	return (timeline->arrivals + 1) & ~ORDER_OF_ANY_PARENT;
}

uint32_t timeline_place_of(const struct event *event)
{
	return event->order & ~ORDER_OF_ANY_PARENT;
}

struct roster *timeline_roster(struct timeline *timeline)
{
	return &timeline->roster;
}

uint64_t timeline_bytes(const struct timeline *timeline)
{
	return timeline->tracks.file_bytes + timeline->tracks.used_bytes;
}

int timeline_drain(struct timeline *timeline, struct event_consumer *consumer)
{
	struct carry *carry = timeline->options.carry_out ? &timeline->carry : NULL;

	drain_tracks(&timeline->tracks, &timeline->roster, carry, consumer);
	if (carry)
		settle_offers(timeline);
	timeline->options.carry_out = NULL; /* once is enough */
	return timeline->error ? timeline->error : timeline->tracks.error;
}

void timeline_shrink(struct timeline *timeline)
{
	sorter_free(&timeline->tracks);
}

void timeline_free(struct timeline *timeline)
{
	sorter_free(&timeline->edges);
	sorter_free(&timeline->tracks);
	sorter_free(&timeline->carry.offers);
	roster_free(&timeline->roster);
	buffer_free(&timeline->losses);
	buffer_free(&timeline->slice);
	map_free(&timeline->loss_offsets);
	free(timeline);
}
