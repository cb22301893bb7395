/* A collector runs a timeline of its own, so events are sent as a reader would have made them: flow
 * points stand alone, and the pieces of a slice that rotation cut are a begin and an end. */
#include "lib/fleet/batch_sink.h"

#include "lib/timeline/order.h"

/* Of events. More would compress little better, and fall out of the CPU's cache. */
#define GATHER_BYTES (1536 * KiB)
/* Under a broker's default limit of 1 MiB, with room for its headers. */
#define MAX_BATCH_BYTES (MiB - KiB)
/* A collector may hold one batch for each partition. */
#define USUAL_BATCH_BYTES (384 * KiB)
#define MAX_TIE_BYTES (32 * KiB)
#define FLOW_DIRECTIONS (EVENT_FLOW_IN | EVENT_FLOW_OUT)

static struct batch_sink *sink_of(struct event_sink *base)
{
	return CONTAINER_OF(base, struct batch_sink, sink);
}

static void pack(struct batch_sink *sink)
{
	batch_pack(&sink->packer, buffer_str(&sink->events));
	buffer_reset(&sink->events, 3 * GATHER_BYTES);
	sink->last_slice.thread = 0;
}

static void make_room(struct batch_sink *sink, const struct event *event)
{
	if (sink->events.len + event->size > GATHER_BYTES)
		pack(sink);
}

/* A point that is on several arrows comes once for each. Those follow each other, and one of them
 * has its count. */
static bool is_copy(const struct event *point, const struct event *last)
{
	return point->kind == last->kind && !((point->flags ^ last->flags) & ~FLOW_DIRECTIONS) &&
	       point->thread == last->thread && point->ts_ns == last->ts_ns &&
	       point->name == last->name && point->category == last->category &&
	       event_id(point) == event_id(last) && !(point->count && last->count);
}

static void add_flow_point(struct batch_sink *sink, const struct event *point)
{
	if (point->flow_link && sink->last_point_bytes) {
		struct event *last = (struct event *)(sink->events.data + sink->events.len -
						      sink->last_point_bytes);

		if (is_copy(point, last)) {
			last->count |= point->count;
			return;
		}
	}
	make_room(sink, point);

	struct event *copy = buffer_append(&sink->events, point, point->size);

	sink->last_point_bytes = point->flow_link ? point->size : 0;
	copy->flags &= (uint16_t)~FLOW_DIRECTIONS;
	copy->flow_link = 0;
}

/* The end stays EVENT_CONTINUED, so a timeline sorts it by when it began: next to its own begin,
 * whatever else has that name and id. */
static void add_piece(struct batch_sink *sink, const struct event *piece)
{
	const struct catalog *catalog = sink->packer.track_table->catalog;
	struct event_extras extras = event_extras(piece);
	struct event endpoint = *piece;

	if (piece->flags & EVENT_CONTINUED && piece->flags & EVENT_CONTINUES)
		return;
	endpoint.kind = piece->flags & EVENT_CONTINUES ? EVENT_BEGIN : EVENT_END;
	endpoint.ts_ns = endpoint.kind == EVENT_BEGIN ? piece->ts_ns : event_end_ns(piece);
	endpoint.flags &= (uint16_t) ~(EVENT_CONTINUES | EVENT_UNFINISHED | EVENT_HAS_CPU);
	endpoint.stack_slot =
		hash_str(catalog_text(catalog, piece->name), (uint64_t)extras.began_ns);
	event_append(&sink->events, &endpoint, event_args(piece), &extras);
}

/* Parents come first here, but of two slices with the same times a timeline takes the later for the
 * parent. So the one just added moves ahead of those it ties with. */
static void order_ties(struct batch_sink *sink, const struct event *slice, size_t start)
{
	const struct track_table *track_table = sink->packer.track_table;
	const struct event *last = &sink->last_slice;
	struct buffer *events = &sink->events;

	/* The last piece of a slice may have no length, where the whole has. */
	bool has_length = slice->dur_ns || slice->flags & last->flags & EVENT_CONTINUED;

	if (!has_length || slice->ts_ns != last->ts_ns || slice->dur_ns != last->dur_ns ||
	    !last->thread || track_of(track_table, slice) != track_of(track_table, last) ||
	    start - sink->tie_start > MAX_TIE_BYTES) {
		sink->last_slice = *slice;
		sink->tie_start = start;
		return;
	}
	sink->moved.len = 0;
	buffer_append(&sink->moved, events->data + sink->tie_start, start - sink->tie_start);
	memmove(events->data + sink->tie_start, events->data + start, events->len - start);
	memcpy(events->data + events->len - sink->moved.len, sink->moved.data, sink->moved.len);
}

static void put(struct event_sink *base, const struct event *event)
{
	struct batch_sink *sink = sink_of(base);
	struct str points = event_flows(event);

	if (event_is_flow(event)) {
		add_flow_point(sink, event);
		return;
	}
	/* The collector repeats a counter's last value itself. */
	if (event_is_repeated_value(event))
		return;
	make_room(sink, event);

	size_t start = sink->events.len;

	if (unlikely(event->flags & (EVENT_CONTINUED | EVENT_CONTINUES))) {
		add_piece(sink, event);
	} else {
		struct event *copy = buffer_append(&sink->events, event, event->size - points.len);

		copy->size -= (uint32_t)points.len;
	}
	/* A begin stays ahead of what it holds: it is the place of its end that counts. */
	if (event->flags & EVENT_CONTINUES)
		sink->last_slice.thread = 0;
	else if (event->kind == EVENT_SLICE)
		order_ties(sink, event, start);
	sink->last_point_bytes = 0;
	EACH_EVENT(point, points)
		add_flow_point(sink, point);
	sink->last_point_bytes = 0;
}

static void begin(struct event_sink *base, const struct track_table *track_table)
{
	sink_of(base)->packer.track_table = track_table;
}

static int end(struct event_sink *base)
{
	struct batch_sink *sink = sink_of(base);

	pack(sink);
	batch_packer_free(&sink->packer);
	buffer_free(&sink->events);
	buffer_free(&sink->moved);
	return 0;
}

void batch_sink_init(struct batch_sink *sink, struct batch_header first, batch_fn *on_batch,
		     void *context)
{
	*sink = (struct batch_sink){
		.sink = { begin, put, end },
		.packer = { .next = first,
			    .max_bytes = MAX_BATCH_BYTES,
			    .usual_bytes = USUAL_BATCH_BYTES,
			    .on_batch = on_batch,
			    .context = context },
	};
}
