/* Writes lanes as Perfetto track events and samples. Perfetto sorts a file by time and keeps file
 * order among equal times, so lane after lane is all the order it needs. */
#include "lib/base/alloc.h"
#include "lib/base/map.h"
#include "lib/base/units.h"
#include "lib/model/heap_profile.h"
#include "lib/protobuf/writer.h"
#include "lib/write/format.h"
#include "lib/write/perfetto/args.h"
#include "lib/write/perfetto/heap.h"
#include "lib/write/perfetto/samples.h"
#include "lib/write/perfetto/sequence.h"
#include "lib/write/perfetto/spans.h"

/* The UI draws async tracks of one name as one row. Further names share a row. */
#define MAX_ASYNC_ROWS 256

/* A stepped sequence pays for a thread with this many events, or for a file's async lanes once
 * they have had as many. */
#define MIN_EVENTS_FOR_STEPS 2000
/* Each async lane must then reset the clock, which does not pay for its first few events. */
#define ASYNC_EVENTS_BEFORE_STEPS 4

struct open_slice {
	int64_t cpu_end_ns; /* negative if unknown */
	size_t flow_links_start;
	bool unfinished;
};

struct async_row {
	uint64_t lane_serial;
	struct pb_ready track_field;
};

struct perfetto {
	struct writer writer;
	const struct track_table *track_table;
	struct perfetto_tracks tracks;
	struct perfetto_sequence shared, stepped;
	uint64_t async_event_count;
	uint64_t *cpu_uuids; /* by thread */
	struct map row_of_name;
	struct async_row rows[MAX_ASYNC_ROWS + 1];
	struct buffer text;
	struct perfetto_spans *spans; /* NULL until the first trace */
	struct perfetto_heap *heap;   /* NULL unless the lane is of heap samples */

	struct lane lane;
	uint64_t lane_serial;
	struct perfetto_sequence *sequence;
	uint64_t events_until_steps; /* counting the next; 0 if the sequence stays */
	struct pb_ready track_field, cpu_field;
	int64_t shift_ns;
	unsigned depth;
	struct open_slice open[LANE_MAX_DEPTH + 1];
	struct buffer flow_links; /* that end in open slices */
};

static struct perfetto *perfetto_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct perfetto, writer);
}

/* A lane that starts on a whole microsecond mostly goes on so. */
static COLD void start_steps(struct perfetto *perfetto, const struct event *first)
{
	bool in_us = (first->ts_ns + perfetto->shift_ns) % NS_PER_US == 0 &&
		     (event_end_ns(first) - first->ts_ns) % NS_PER_US == 0;
	uint32_t thread = perfetto->lane.kind == LANE_THREAD ? perfetto->lane.thread : 0;

	perfetto->sequence = &perfetto->stepped;
	perfetto_sequence_start_steps(perfetto->sequence, thread, in_us ? NS_PER_US : 1);
	if (thread)
		perfetto->track_field.len = 0;
}

ALWAYS_INLINE char *begin_event(struct perfetto *perfetto, struct packet *packet,
				enum perfetto_event_type type, size_t room)
{
	char *at = perfetto_begin_packet(perfetto->sequence, packet, PACKET_TRACK_EVENT, room);

	return pb_put_ready(pb_varint(at, EVENT_TYPE, type), perfetto->track_field);
}

ALWAYS_INLINE void end_event(struct perfetto *perfetto, const struct packet *packet, char *at,
			     int64_t ts_ns, bool uses_interning)
{
	perfetto_end_packet(perfetto->sequence, packet, at, ts_ns + perfetto->shift_ns,
			    uses_interning);
}

static uint64_t process_uuid(const struct perfetto *perfetto)
{
	return perfetto_process_uuid(
		perfetto->track_table,
		catalog_process_of(perfetto->track_table->catalog, perfetto->lane.thread));
}

static void choose_async_row(struct perfetto *perfetto, uint32_t name)
{
	uint64_t index = map_get(&perfetto->row_of_name, name);

	if (!index && name && perfetto->row_of_name.count < MAX_ASYNC_ROWS) {
		index = perfetto->row_of_name.count + 1;
		map_set(&perfetto->row_of_name, name, index);
	}

	struct async_row *row = &perfetto->rows[index];

	if (row->lane_serial != perfetto->lane_serial) {
		row->lane_serial = perfetto->lane_serial;
		row->track_field = pb_ready_varint(
			EVENT_TRACK_UUID,
			perfetto_add_track(
				&perfetto->tracks, TRACK_OF_SLICES, process_uuid(perfetto),
				index ? catalog_text(perfetto->track_table->catalog, name)
				      : STR("Async")));
	}
	perfetto->track_field = row->track_field;
}

static COLD void choose_cpu_track(struct perfetto *perfetto)
{
	uint64_t *uuid = &perfetto->cpu_uuids[perfetto->lane.thread];

	if (!*uuid)
		*uuid = perfetto_add_track(&perfetto->tracks, TRACK_OF_CPU_TIME,
					   perfetto_thread_uuid(perfetto->lane.thread), STR(""));
	perfetto->cpu_field = pb_ready_varint(EVENT_EXTRA_COUNTER_UUID, *uuid);
}

/* Call before the packet that has this CPU time starts. */
ALWAYS_INLINE void describe_cpu_track(struct perfetto *perfetto, int64_t cpu_ns)
{
	if (perfetto_can_step_cpu(perfetto->sequence, cpu_ns)) {
		if (unlikely(!perfetto->sequence->has_cpu_track))
			perfetto_sequence_describe_cpu_track(perfetto->sequence);
	} else if (unlikely(!perfetto->cpu_field.len)) {
		choose_cpu_track(perfetto);
	}
}

ALWAYS_INLINE char *put_cpu_time(const struct perfetto *perfetto, char *at, int64_t cpu_ns)
{
	if (perfetto_can_step_cpu(perfetto->sequence, cpu_ns))
		return perfetto_put_cpu_step(perfetto->sequence, at, cpu_ns);
	return pb_long_varint(pb_put_ready(at, perfetto->cpu_field), EVENT_EXTRA_COUNTER_VALUE,
			      (uint64_t)cpu_ns);
}

/* Perfetto draws an arrow only if its tail's packet is the earlier one. A slice may have begun
 * before the arrow to it started, but cannot have ended, so a head waits for the end. */
static char *put_flow_links(struct perfetto *perfetto, char *at, struct str points,
			    bool end_follows)
{
	EACH_EVENT(point, points) {
		uint64_t flow_link = point->flow_link;

		if (point->flags & EVENT_FLOW_IN && end_follows)
			buffer_append(&perfetto->flow_links, &flow_link, sizeof(flow_link));
		else if (flow_link)
			at = pb_fixed64(at,
					point->flags & EVENT_FLOW_IN ? EVENT_TERMINATING_FLOW_ID
								     : EVENT_FLOW_ID,
					flow_link);
	}
	return at;
}

/* What says that it is a piece of a slice, and the arrows from and to it. */
static char *put_links(struct perfetto *perfetto, char *at, const struct event *event)
{
	struct str points = event_is_flow(event) ? (struct str){ (const char *)event, event->size }
						 : event_flows(event);

	if (event->flags & (EVENT_CONTINUED | EVENT_CONTINUES))
		at = perfetto_put_piece_args(at, event, perfetto->shift_ns);
	return put_flow_links(perfetto, at, points,
			      event->kind == EVENT_SLICE && !(event->flags & EVENT_UNFINISHED));
}

enum args_size {
	ARGS_NONE,
	ARGS_SMALL,
	ARGS_LARGE
};

/* A slice's begin or an instant. */
ALWAYS_INLINE void write_named_as(struct perfetto *perfetto, const struct event *event,
				  enum perfetto_event_type type, enum args_size args_size)
{
	struct packet packet = { .length_bytes = args_size == ARGS_NONE ? 1 : 2 };
	struct perfetto_interning *interning = &perfetto->sequence->interning;
	bool has_cpu = type == PERFETTO_BEGIN && event->flags & EVENT_HAS_CPU;

	if (perfetto->lane.kind == LANE_ASYNC && !perfetto->depth)
		choose_async_row(perfetto, event->name);
	if (has_cpu)
		describe_cpu_track(perfetto, event_extras(event).cpu_ts_ns);

	size_t room = args_size == ARGS_LARGE
			      ? perfetto_args_max_bytes(0) + event->size - event->args_bytes
			      : perfetto_args_max_bytes(event->args_bytes) + event->size;
	char *at = begin_event(perfetto, &packet, type, room);

	at = pb_short_varint(at, EVENT_NAME_IID,
			     perfetto_text_iid(interning, USE_NAME, event->name));
	if (event->category)
		at = pb_short_varint(at, EVENT_CATEGORY_IID,
				     perfetto_text_iid(interning, USE_CATEGORY, event->category));

	const char *args_at = at;

	if (args_size == ARGS_SMALL)
		at = perfetto_put_args(at, interning, event_args(event));
	if (unlikely(event->flags & (EVENT_CONTINUED | EVENT_CONTINUES) || event_flows(event).len ||
		     (type == PERFETTO_INSTANT && event_is_flow(event))))
		at = put_links(perfetto, at, event);
	if (has_cpu)
		at = put_cpu_time(perfetto, at, event_extras(event).cpu_ts_ns);
	if (args_size == ARGS_LARGE)
		perfetto_end_large_packet(
			&perfetto->tracks, interning, packet, event_args(event),
			(struct packet_ends){
				args_at, at,
				perfetto_put_time(perfetto->sequence, at,
						  (uint64_t)(event->ts_ns + perfetto->shift_ns)) });
	else
		end_event(perfetto, &packet, at, event->ts_ns, true);
}

static COLD void write_large(struct perfetto *perfetto, const struct event *event,
			     enum perfetto_event_type type)
{
	write_named_as(perfetto, event, type, ARGS_LARGE);
}

ALWAYS_INLINE void write_named(struct perfetto *perfetto, const struct event *event,
			       enum perfetto_event_type type)
{
	perfetto->async_event_count += perfetto->lane.kind == LANE_ASYNC;
	if (unlikely(perfetto->events_until_steps) && !--perfetto->events_until_steps)
		start_steps(perfetto, event);
	if (!event->args_bytes)
		write_named_as(perfetto, event, type, ARGS_NONE);
	else if (likely(event->args_bytes < PERFETTO_LARGE_ARGS_BYTES))
		write_named_as(perfetto, event, type, ARGS_SMALL);
	else
		write_large(perfetto, event, type);
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	struct perfetto *perfetto = perfetto_of(writer);
	struct open_slice *open = &perfetto->open[perfetto->depth];

	*open = (struct open_slice){ -1, perfetto->flow_links.len,
				     slice->flags & EVENT_UNFINISHED };
	if (slice->flags & EVENT_HAS_CPU && event_extras(slice).cpu_dur_ns >= 0)
		open->cpu_end_ns = event_extras(slice).cpu_ts_ns + event_extras(slice).cpu_dur_ns;
	write_named(perfetto, slice, PERFETTO_BEGIN);
	perfetto->depth++;
}

ALWAYS_INLINE void write_end(struct perfetto *perfetto, int64_t end_ns, int64_t cpu_end_ns,
			     size_t flow_link_bytes)
{
	struct buffer *flow_links = &perfetto->flow_links;
	struct packet packet = { .length_bytes = 1 };

	if (cpu_end_ns >= 0)
		describe_cpu_track(perfetto, cpu_end_ns);

	char *at = begin_event(perfetto, &packet, PERFETTO_END, 2 * flow_link_bytes);

	for (; flow_link_bytes; flow_link_bytes -= sizeof(uint64_t))
		at = pb_fixed64(at, EVENT_TERMINATING_FLOW_ID,
				load_u64(flow_links->data + (flow_links->len -= sizeof(uint64_t))));
	if (cpu_end_ns >= 0)
		at = put_cpu_time(perfetto, at, cpu_end_ns);
	end_event(perfetto, &packet, at, end_ns, false);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct perfetto *perfetto = perfetto_of(writer);
	const struct open_slice *open = &perfetto->open[--perfetto->depth];

	if (likely(!open->unfinished))
		write_end(perfetto, end_ns, open->cpu_end_ns,
			  perfetto->flow_links.len - open->flow_links_start);
}

static void write_counter(struct perfetto *perfetto, const struct event *counter)
{
	if (unlikely(!perfetto->track_field.len))
		perfetto->track_field = pb_ready_varint(
			EVENT_TRACK_UUID,
			perfetto_add_counter_track(&perfetto->tracks, process_uuid(perfetto),
						   counter));

	struct packet packet = { .length_bytes = 1 };
	char *at = begin_event(perfetto, &packet, PERFETTO_COUNTER, 0);
	double value = counter->value;

	if (value >= 0 && value < 0x1p53 && value == (double)(int64_t)value)
		at = pb_varint(at, EVENT_COUNTER_VALUE, (uint64_t)value);
	else
		at = pb_double(at, EVENT_DOUBLE_COUNTER_VALUE, value);
	end_event(perfetto, &packet, at, counter->ts_ns, false);
}

static void write_loss(struct perfetto *perfetto, const struct event *loss)
{
	struct str cause = catalog_text(perfetto->track_table->catalog, loss->name);
	struct str source = catalog_text(perfetto->track_table->catalog, loss->source);
	struct packet packet = { .length_bytes = 1 };
	char *at = begin_event(perfetto, &packet, PERFETTO_INSTANT,
			       PACKET_BYTES + cause.len + source.len);

	perfetto->text.len = 0;
	buffer_format(&perfetto->text, "%lld event%s lost", (long long)loss->number,
		      plural_s((uint64_t)loss->number));
	at = pb_bytes(at, EVENT_NAME, buffer_str(&perfetto->text));
	at = perfetto_put_integer_arg(at, STR("count"), loss->number);
	at = perfetto_put_string_arg(at, STR("cause"), cause);
	at = perfetto_put_string_arg(at, STR("source"), source);
	end_event(perfetto, &packet, at, loss->ts_ns, false);
}

static void write_point(struct writer *writer, const struct event *event)
{
	struct perfetto *perfetto = perfetto_of(writer);

	/* This lane mixes processes, which may be on different axes. */
	if (unlikely(perfetto->lane.kind == LANE_TRACE))
		perfetto->shift_ns =
			perfetto_shift_ns(process_info_of(perfetto->track_table, event->thread));
	if (event->kind == EVENT_SAMPLE && unlikely(perfetto->heap))
		perfetto_heap_add(perfetto->heap, event);
	else if (event->kind == EVENT_SAMPLE)
		perfetto_write_sample(perfetto->sequence, event, perfetto->shift_ns);
	else if (event->kind == EVENT_COUNTER)
		write_counter(perfetto, event);
	else if (event->kind == EVENT_LOSS)
		write_loss(perfetto, event);
	else
		write_named(perfetto, event, PERFETTO_INSTANT);
}

static uint64_t add_side_track(struct perfetto *perfetto, const struct lane *lane)
{
	struct buffer *name = &perfetto->text;

	name->len = 0;
	track_table_append_thread_name(perfetto->track_table, lane->thread, name);
	buffer_append_str(name, name->len ? STR(" ") : STR(""));
	lane_append_label(name, lane);
	return perfetto_add_track(&perfetto->tracks, TRACK_OF_SLICES,
				  perfetto_thread_uuid(lane->thread), buffer_str(name));
}

static uint64_t uuid_of_lane(struct perfetto *perfetto, const struct lane *lane)
{
	switch (lane->kind) {
	case LANE_THREAD:
		return perfetto_thread_uuid(lane->thread);
	case LANE_OVERLAP:
	case LANE_DEEPER:
		return add_side_track(perfetto, lane);
	case LANE_PROCESS:
		return process_uuid(perfetto);
	case LANE_TRACE:
		return perfetto_add_track(&perfetto->tracks, TRACK_OF_SLICES, 0,
					  STR("Global events"));
	case LANE_LOSS:
		return perfetto_add_track(&perfetto->tracks, TRACK_OF_SLICES, 0,
					  STR("Lost events"));
	case LANE_ASYNC:   /* each tree chooses its row */
	case LANE_COUNTER: /* its first value has the unit */
	case LANE_SAMPLES:
		break;
	}
	return 0;
}

static uint64_t events_until_steps(const struct perfetto *perfetto, const struct lane *lane)
{
	if (lane->kind == LANE_ASYNC)
		return MIN_EVENTS_FOR_STEPS + 1 -
		       MIN(perfetto->async_event_count,
			   MIN_EVENTS_FOR_STEPS - ASYNC_EVENTS_BEFORE_STEPS);
	return lane->kind == LANE_THREAD &&
	       perfetto->track_table->threads[lane->thread].event_count >= MIN_EVENTS_FOR_STEPS;
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct perfetto *perfetto = perfetto_of(writer);

	perfetto->lane = *lane;

	uint64_t uuid = uuid_of_lane(perfetto, lane);

	perfetto->lane_serial++;
	perfetto->shift_ns =
		perfetto_shift_ns(process_info_of(perfetto->track_table, lane->thread));
	perfetto->track_field =
		uuid ? pb_ready_varint(EVENT_TRACK_UUID, uuid) : (struct pb_ready){ 0 };
	perfetto->cpu_field.len = 0;
	perfetto->sequence = &perfetto->shared;
	perfetto->events_until_steps = events_until_steps(perfetto, lane);
	if (lane->kind == LANE_SAMPLES && heap_thread_of(perfetto->track_table, lane->thread).kind)
		perfetto->heap = perfetto_heap_begin(&perfetto->tracks, lane->thread);
}

static void end_lane(struct writer *writer)
{
	struct perfetto *perfetto = perfetto_of(writer);

	if (perfetto->heap)
		perfetto_heap_end(perfetto->heap);
	perfetto->heap = NULL;
}

static void write_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct perfetto *perfetto = perfetto_of(writer);

	if (!perfetto->spans)
		perfetto->spans = perfetto_spans_begin(&perfetto->tracks);
	perfetto_write_trace(perfetto->spans, tree, rank);
}

static void finish(struct writer *writer)
{
	struct perfetto *perfetto = perfetto_of(writer);

	if (perfetto->spans)
		perfetto_spans_free(perfetto->spans);
	perfetto_tracks_end(&perfetto->tracks);
	perfetto_interning_free(&perfetto->shared.interning);
	perfetto_interning_free(&perfetto->stepped.interning);
	map_free(&perfetto->row_of_name);
	buffer_free(&perfetto->flow_links);
	buffer_free(&perfetto->text);
	free(perfetto->cpu_uuids);
	free(perfetto);
}

struct writer *perfetto_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = write_point,
		.end_lane = end_lane,
		.trace = write_trace,
		.finish = finish,
	};
	struct perfetto *perfetto = must_alloc(sizeof(*perfetto));

	perfetto->writer.ops = &ops;
	perfetto->track_table = context.track_table;
	perfetto->cpu_uuids =
		must_alloc(context.track_table->thread_count * sizeof(*perfetto->cpu_uuids));
	perfetto_tracks_begin(&perfetto->tracks, context.out_stream, context.track_table);
	perfetto_sequence_init(&perfetto->shared, &perfetto->tracks);
	perfetto_sequence_init(&perfetto->stepped, &perfetto->tracks);
	return &perfetto->writer;
}
