/* An event of any lane but the current one goes to a sorter, with the lane's number as its order.
 * Each round then lays out those lanes in turn. Slices in a side lane always nest, so only an async
 * lane can cause a further round, and there are at most three. */
#include "lib/layout/layout.h"

#include "lib/base/alloc.h"
#include "lib/layout/packer.h"
#include "lib/layout/trace_layout.h"
#include "lib/model/pause.h"
#include "lib/timeline/order.h"

/* A slice is tried in this many side lanes. Further lanes hold no nested slices. */
#define MAX_SIDE_LANES 32
#define DEEPER_LANE (UINT32_C(1) << 31)

#define EACH_WRITER(layout, call, ...)                                     \
	do {                                                               \
		const struct target *target_ = (layout)->targets;          \
		do                                                         \
			target_->ops.call(target_->writer, ##__VA_ARGS__); \
		while ((++target_)->writer);                               \
	} while (0)

struct target {
	struct writer *writer; /* NULL after the last, and there is at least one */
	struct writer_ops ops;
};

struct nest {
	unsigned depth;
	uint32_t number;
	struct nested {
		int64_t nesting_end_ns, end_ns;
		uint64_t serial; /* higher for one opened later */
	} * open;
	size_t capacity;
};

struct layout {
	struct layout_options options;
	struct target *targets;
	struct target outliner; /* its writer may be NULL */
	struct sorter later;
	uint32_t last_number;
	uint64_t serial;
	bool has_slices; /* outside traces, other than pauses */

	uint64_t track;
	struct lane lane;
	bool lane_begun;
	struct nest main, *sides;
	int64_t main_nesting_end_ns; /* of its innermost slice; INT64_MAX if it has none */
	size_t side_count, sides_open;
	struct packer packer;
	struct trace_layout traces;
	/* How many further lanes each process's async slices, and each thread, have had. */
	uint32_t *async_lane_counts, *side_lane_counts;
};

static void key_of_lane(const void *unused, const struct event *event, struct sort_key *key)
{
	(void)unused;
	*key = (struct sort_key){ { sorter_order_of(event) & ~DEEPER_LANE } };
}

static void ignore_lane(struct writer *writer, const struct lane *lane)
{
	(void)writer, (void)lane;
}

static void ignore_event(struct writer *writer, const struct event *event)
{
	(void)writer, (void)event;
}

static void set_targets(struct layout *layout, struct writer **writers, size_t count)
{
	struct target *target = layout->targets = must_alloc((count + 1) * sizeof(*target));

	/* This one stays only if no writer takes whole lanes. */
	*target = (struct target){ writers[0],
				   { ignore_lane, ignore_event, writer_ignore_close, ignore_event,
				     .end_lane = writer_ignore_end } };
	for (size_t i = 0; i < count; i++)
		*(writers[i]->ops->outline ? &layout->outliner : target++) =
			(struct target){ writers[i], *writers[i]->ops };
}

struct layout *layout_new(const struct layout_options *options)
{
	struct layout *layout = must_alloc(sizeof(*layout));

	layout->options = *options;
	if (!options->max_depth)
		layout->options.max_depth = LANE_MAX_DEPTH;
	layout->later = (struct sorter){ .key_of = key_of_lane,
					 .memory_bytes = options->memory_bytes,
					 .scratch_dir = options->scratch_dir };
	set_targets(layout, options->writers, options->writer_count);
	layout->traces =
		(struct trace_layout){ .writers = options->writers,
				       .writer_count = options->writer_count,
				       .tree = { .catalog = options->track_table->catalog,
						 .memory_bytes = options->memory_bytes,
						 .events.scratch_dir = options->scratch_dir } };
	layout->track = UINT64_MAX;
	layout->main_nesting_end_ns = INT64_MAX;
	layout->async_lane_counts =
		must_alloc(options->track_table->process_capacity * sizeof(uint32_t));
	layout->side_lane_counts =
		must_alloc(options->track_table->thread_count * sizeof(uint32_t));
	return layout;
}

ALWAYS_INLINE void close_until(struct layout *layout, int64_t ts_ns)
{
	struct nest *main = &layout->main;

	while (layout->main_nesting_end_ns <= ts_ns && main->depth) {
		const struct nested *top = &main->open[--main->depth];
		int64_t end_ns = top->end_ns;

		layout->main_nesting_end_ns = main->depth ? top[-1].nesting_end_ns : INT64_MAX;
		EACH_WRITER(layout, close, end_ns);
	}
}

static void end_lane(struct layout *layout)
{
	close_until(layout, INT64_MAX);
	if (layout->lane_begun)
		EACH_WRITER(layout, end_lane);
	layout->lane_begun = false;
	layout->side_count = layout->sides_open = 0;
	packer_free(&layout->packer);
}

static void begin_lane(struct layout *layout, struct lane lane)
{
	layout->lane = lane;
	layout->lane_begun = true;
	EACH_WRITER(layout, begin_lane, &layout->lane);
}

ALWAYS_INLINE void push(struct layout *layout, struct nest *nest, const struct event *slice)
{
	struct nested nested = { event_nesting_end_ns(slice), slice->ts_ns + slice->dur_ns,
				 ++layout->serial };

	ARRAY_RESERVE(nest->open, nest->capacity, nest->depth + 1ul);
	nest->open[nest->depth++] = nested;
}

ALWAYS_INLINE bool encloses(const struct nest *nest, int64_t nesting_end_ns)
{
	return nest->depth && nesting_end_ns <= nest->open[nest->depth - 1].nesting_end_ns;
}

static uint64_t top_serial(const struct nest *nest)
{
	return nest->open[nest->depth - 1].serial;
}

/* The nest whose innermost slice encloses this one most closely, if any does. */
static struct nest *find_parent(struct layout *layout, const struct event *slice)
{
	int64_t nesting_end_ns = event_nesting_end_ns(slice);
	struct nest *parent = encloses(&layout->main, nesting_end_ns) ? &layout->main : NULL;

	layout->sides_open = 0;
	for (size_t i = 0; i < layout->side_count; i++) {
		struct nest *side = &layout->sides[i];

		while (side->depth && side->open[side->depth - 1].nesting_end_ns <= slice->ts_ns)
			side->depth--;
		layout->sides_open += side->depth > 0;
		if (encloses(side, nesting_end_ns) &&
		    (!parent || top_serial(side) > top_serial(parent)))
			parent = side;
	}
	return parent;
}

static struct nest *find_idle_side(struct layout *layout, uint32_t deeper)
{
	for (size_t i = 0; i < layout->side_count; i++)
		if (!layout->sides[i].depth && (layout->sides[i].number & DEEPER_LANE) == deeper)
			return &layout->sides[i];
	if (layout->side_count == MAX_SIDE_LANES)
		return NULL;
	if (!layout->sides)
		layout->sides = must_alloc(MAX_SIDE_LANES * sizeof(*layout->sides));

	struct nest *side = &layout->sides[layout->side_count++];

	side->depth = 0;
	side->number = ++layout->last_number | deeper;
	return side;
}

/* Sends the slice to a side lane. Returns false if it belongs in the main lane. */
static bool divert(struct layout *layout, const struct event *slice)
{
	struct nest *nest = find_parent(layout, slice);
	uint32_t deeper = nest && nest->depth == layout->options.max_depth ? DEEPER_LANE : 0,
		 number;

	if (!deeper && (nest ? nest == &layout->main : !layout->main.depth))
		return false;
	if (!nest || deeper)
		nest = find_idle_side(layout, deeper);
	if (nest) {
		push(layout, nest, slice);
		layout->sides_open++;
		number = nest->number;
	} else {
		number = packer_place(&layout->packer, slice->ts_ns, event_nesting_end_ns(slice), 0,
				      &layout->last_number) |
			 deeper;
	}
	if (number & DEEPER_LANE && layout->options.source_counts)
		counts_of_source(layout->options.source_counts, slice->source)
			->reasons[REASON_DEEP_LANE]++;
	sorter_add_in_order(&layout->later, slice, number);
	return true;
}

ALWAYS_INLINE void outline(struct layout *layout, const struct event *event)
{
	if ((!layout->main.depth || unlikely(event->flags & EVENT_HAS_FIELDS)) &&
	    layout->outliner.writer)
		layout->outliner.ops.outline(layout->outliner.writer, layout->lane.kind, event,
					     !layout->main.depth);
}

ALWAYS_INLINE void put_in_lane(struct layout *layout, const struct event *event)
{
	struct nest *main = &layout->main;

	close_until(layout, event->ts_ns);
	if (event->kind != EVENT_SLICE) {
		outline(layout, event);
		EACH_WRITER(layout, point, event);
		return;
	}

	if (unlikely(!layout->has_slices))
		layout->has_slices = !event_is_pause(layout->options.track_table->catalog, event);

	int64_t nesting_end_ns = event_nesting_end_ns(event);
	bool fits = nesting_end_ns <= layout->main_nesting_end_ns &&
		    main->depth < layout->options.max_depth;

	if (unlikely(!fits || layout->sides_open) && divert(layout, event))
		return;
	outline(layout, event);
	layout->main_nesting_end_ns = nesting_end_ns;
	push(layout, main, event);
	EACH_WRITER(layout, open, event);
}

static void put_async(struct layout *layout, const struct event *event)
{
	uint32_t number = packer_place(&layout->packer, event->ts_ns, event_nesting_end_ns(event),
				       async_group_of(event), &layout->last_number);

	layout->has_slices = true;
	sorter_add_in_order(&layout->later, event, number);
}

static NOINLINE void put_in_trace(struct layout *layout, const struct event *event)
{
	if (layout->track != TRACK_OF_TRACES)
		end_lane(layout);
	layout->track = TRACK_OF_TRACES;
	trace_layout_put(&layout->traces, event);
}

void layout_put(struct layout *layout, const struct event *event)
{
	if (event_is_in_trace(event)) {
		put_in_trace(layout, event);
		return;
	}

	uint64_t track = track_of(layout->options.track_table, event);

	if (unlikely(track != layout->track || counter_of(event) != layout->lane.name)) {
		end_lane(layout);
		layout->track = track;
		layout->lane = (struct lane){ .kind = lane_kind_of(event),
					      .thread = event->thread,
					      .name = counter_of(event) };
		if (layout->lane.kind != LANE_ASYNC)
			begin_lane(layout, layout->lane);
	}
	if (layout->lane.kind == LANE_ASYNC)
		put_async(layout, event);
	else
		put_in_lane(layout, event);
}

static struct lane later_lane(struct layout *layout, const struct event *first)
{
	struct lane lane = { .kind = LANE_ASYNC, .thread = first->thread };

	if (event_is_async(first)) {
		lane.number = ++layout->async_lane_counts[catalog_process_of(
			layout->options.track_table->catalog, first->thread)];
	} else {
		lane.kind = sorter_order_of(first) & DEEPER_LANE ? LANE_DEEPER : LANE_OVERLAP;
		lane.number = ++layout->side_lane_counts[first->thread];
	}
	return lane;
}

static int run_round(struct layout *layout)
{
	struct sorter round = layout->later;
	uint64_t number = 0;

	layout->later = (struct sorter){ .key_of = round.key_of,
					 .memory_bytes = round.memory_bytes,
					 .scratch_dir = round.scratch_dir };
	sorter_rewind(&round);
	for (const struct event *event; (event = sorter_next(&round));) {
		if (sorter_group(&round) != number) {
			number = sorter_group(&round);
			end_lane(layout);
			begin_lane(layout, later_lane(layout, event));
		}
		put_in_lane(layout, event);
	}
	end_lane(layout);
	return sorter_free(&round);
}

int layout_finish(struct layout *layout)
{
	end_lane(layout);

	layout->traces.is_beside_lanes = layout->has_slices;

	int err = trace_layout_finish(&layout->traces);

	while (layout->later.total && !err)
		err = run_round(layout);
	sorter_free(&layout->later);
	for (size_t i = 0; layout->sides && i < MAX_SIDE_LANES; i++)
		free(layout->sides[i].open);
	free(layout->main.open);
	free(layout->sides);
	free(layout->targets);
	free(layout->async_lane_counts);
	free(layout->side_lane_counts);
	free(layout);
	return err;
}
