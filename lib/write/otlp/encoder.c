/* A span stays open, on a stack, for as long as an instant or a child may still come for it. */
#include "lib/write/otlp/encoder.h"

#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/model/lane.h"
#include "lib/model/pause.h"
#include "lib/write/otlp/span.h"

/* With more, the outermost is written early. A lane never has more. */
#define MAX_OPEN_SPANS (LANE_MAX_DEPTH + 1)
/* Past this size of a span, or of all open ones, instants become spans of their own. */
#define MAX_SPAN_BYTES_FOR_EVENTS MiB
#define MAX_OPEN_BYTES (4 * MiB)
/* Equal slices at one time are told apart by a count, which is kept for this many. */
#define MAX_COUNTED_IDS 65536
/* The start of the year 2000. A clock that shows less is not the wall clock. */
#define MIN_WALL_NS (946684800 * NS_PER_SECOND)

struct open_span {
	struct otlp_placement placement;
	struct otlp_owner owner;
	uint64_t group; /* only slices with the same thread or async id nest */
	int64_t end_ns;
	bool continues; /* it is written in a later segment */
	struct buffer fields;
};

struct otlp_encoder {
	const struct track_table *track_table;
	struct otlp_batch batch;
	uint64_t track, seed;
	struct open_span open[MAX_OPEN_SPANS];
	size_t depth, open_bytes;
	struct map counts_of_id; /* of the ids derived at `counted_ns` */
	int64_t counted_ns;
	uint64_t uncounted;
};

struct otlp_encoder *otlp_encoder_new(const struct track_table *track_table,
				      struct otlp_request_sink *sink)
{
	struct otlp_encoder *encoder = must_alloc(sizeof(*encoder));

	encoder->track_table = track_table;
	encoder->batch = (struct otlp_batch){ .track_table = track_table, .sink = sink };
	return encoder;
}

/* Writes an open span and takes it off the stack. Its buffer is kept for the next one. */
static void close_span(struct otlp_encoder *encoder, size_t index)
{
	struct open_span *open = encoder->open;
	struct buffer fields = open[index].fields;

	if (!open[index].continues)
		otlp_batch_add(&encoder->batch, open[index].owner, buffer_str(&fields));
	encoder->open_bytes -= fields.len;
	buffer_reset(&fields, 4 * KiB);
	memmove(open + index, open + index + 1, (--encoder->depth - index) * sizeof(*open));
	open[encoder->depth].fields = fields;
}

static void close_until(struct otlp_encoder *encoder, int64_t ts_ns)
{
	while (encoder->depth && encoder->open[encoder->depth - 1].end_ns <= ts_ns)
		close_span(encoder, encoder->depth - 1);
}

/* Async slices overlap, so one that has ended may lie under one that has not. */
static void make_room(struct otlp_encoder *encoder, int64_t ts_ns)
{
	for (size_t i = encoder->depth; i--;)
		if (encoder->open[i].end_ns <= ts_ns)
			close_span(encoder, i);
	if (encoder->depth == MAX_OPEN_SPANS)
		close_span(encoder, 0);
}

void otlp_encoder_restart(struct otlp_encoder *encoder, uint64_t seed)
{
	close_until(encoder, INT64_MAX);
	encoder->seed = seed;
}

/* OTLP has only the wall clock, and back ends hide a span from 1970 or with a time of 0. A live
 * process on another clock is moved to end when its segment arrived. One from a file is moved only
 * if it must be, by whole seconds. */
static int64_t shift_of(const struct process_info *process)
{
	if (!process->timed || process->axis_end_ns >= MIN_WALL_NS)
		return 0;
	if (process->seen_ns >= MIN_WALL_NS)
		return process->seen_ns - process->axis_end_ns;
	return process->axis_start_ns > 0
		       ? 0
		       : (1 - process->axis_start_ns / NS_PER_SECOND) * NS_PER_SECOND;
}

/* The same in every catalog, like the ids that are derived from it. */
static uint64_t group_of(const struct catalog *catalog, const struct event *event)
{
	struct identity thread = catalog_thread(catalog, event->thread);
	uint64_t process = catalog_process_key(catalog, thread.owner);

	if (!event_is_async(event))
		return catalog_identity_key(catalog, thread, process);
	return hash_str(catalog_text(catalog, event->category),
			hash_pair(event_id(event), process + (event->flags & EVENT_ID_HEX)));
}

/* All pieces of a slice get the same id, so that its children in earlier files can name it. */
static uint64_t derive_id(struct otlp_encoder *encoder, const struct event *event, uint64_t seed)
{
	int64_t began_ns = event_extras(event).began_ns;
	bool is_piece = event->flags & (EVENT_CONTINUES | EVENT_CONTINUED);
	uint64_t id = hash_str(catalog_text(encoder->track_table->catalog, event->name),
			       hash_pair((uint64_t)began_ns, seed));

	id = hash_pair(id, is_piece ? UINT64_MAX : (uint64_t)(event_end_ns(event) - began_ns));
	if (event->ts_ns != encoder->counted_ns)
		map_free(&encoder->counts_of_id);
	encoder->counted_ns = event->ts_ns;

	uint64_t count = map_get(&encoder->counts_of_id, id);

	if (count || encoder->counts_of_id.count < MAX_COUNTED_IDS)
		map_set(&encoder->counts_of_id, id, count + 1);
	else
		count = ++encoder->uncounted;
	return MAX(hash_pair(id, count), 1);
}

/* `parent` is a context for it to be the child of, or NULL to start a trace. */
static struct span_context derive_context(struct otlp_encoder *encoder, const struct event *event,
					  uint64_t group, const struct span_context *parent)
{
	uint64_t parent_id = parent ? parent->span_id : 0;
	uint64_t id = derive_id(encoder, event, hash_pair(group, parent_id + encoder->seed));

	return (struct span_context){
		.trace_id = parent ? parent->trace_id
				   : (struct trace_id){ { hash_pair(id, 1), hash_pair(id, 2) } },
		.span_id = id,
		.parent_id = parent_id,
	};
}

/* The span that an instant names, or else the innermost slice around the event. */
static struct open_span *find_parent(struct otlp_encoder *encoder, const struct event *event,
				     uint64_t group)
{
	const struct span_context *own = span_context_of(event);

	for (size_t i = encoder->depth; i--;) {
		struct open_span *open = &encoder->open[i];
		const struct span_context *span = &open->placement.context;

		if (own ? span->span_id == own->span_id &&
				    trace_id_equal(span->trace_id, own->trace_id)
			: open->group == group && event->ts_ns < open->end_ns &&
				    event_nesting_end_ns(event) <= open->end_ns)
			return open;
	}
	return NULL;
}

static bool add_event(struct otlp_encoder *encoder, struct open_span *span,
		      const struct event *instant)
{
	size_t before = span->fields.len;

	if (span->continues ||
	    (!span->placement.is_from_otlp &&
	     (before > MAX_SPAN_BYTES_FOR_EVENTS || encoder->open_bytes > MAX_OPEN_BYTES)))
		return false;
	otlp_append_event(&span->fields, encoder->track_table->catalog, instant, &span->placement);
	encoder->open_bytes += span->fields.len - before;
	return true;
}

static void open_span(struct otlp_encoder *encoder, const struct event *event, uint64_t group,
		      struct span_context context)
{
	if (encoder->depth == MAX_OPEN_SPANS)
		make_room(encoder, event->ts_ns);

	struct open_span *span = &encoder->open[encoder->depth++];
	struct otlp_owner owner = otlp_owner_of(encoder->track_table->catalog, event);
	const struct process_info *process = process_info_of(encoder->track_table, event->thread);

	*span = (struct open_span){
		.placement = { context, owner.resource ? 0 : shift_of(process), owner.resource },
		.owner = owner,
		.group = group,
		.end_ns = event_nesting_end_ns(event),
		.continues = event->flags & EVENT_CONTINUES,
		.fields = span->fields,
	};
	if (!span->continues)
		otlp_append_span(&span->fields, encoder->track_table, event, &span->placement);
	encoder->open_bytes += span->fields.len;
}

/* Closes the spans that cannot take this event or any later one. */
static void advance_to(struct otlp_encoder *encoder, const struct event *event)
{
	const struct catalog *catalog = encoder->track_table->catalog;
	bool is_in_trace = event_is_in_trace(event);
	enum lane_kind kind = lane_kind_of(event);
	uint64_t owner =
		kind == LANE_THREAD ? event->thread : catalog_process_of(catalog, event->thread);
	uint64_t track = is_in_trace ? UINT64_MAX : owner << 8 | kind;

	if (track != encoder->track || (is_in_trace && event->kind == EVENT_SLICE))
		close_until(encoder, INT64_MAX);
	else if (!is_in_trace)
		close_until(encoder, event->ts_ns);
	encoder->track = track;
}

void otlp_encoder_put(struct otlp_encoder *encoder, const struct event *event)
{
	if (event->kind != EVENT_SLICE && event->kind != EVENT_INSTANT && !event_is_flow(event))
		return;
	advance_to(encoder, event);

	const struct span_context *own = span_context_of(event);
	bool is_slice = event->kind == EVENT_SLICE;

	if (own && is_slice && event_is_in_trace(event)) {
		open_span(encoder, event, 0, *own);
		return;
	}

	uint64_t group = group_of(encoder->track_table->catalog, event);

	if (own && is_slice) {
		open_span(encoder, event, group, *own);
		return;
	}

	struct open_span *parent = find_parent(encoder, event, group);

	if (!is_slice && parent && add_event(encoder, parent, event))
		return;
	/* It only describes its span, and a back end would show it as a span of its own. */
	if (event_is_wait_end(encoder->track_table->catalog, event))
		return;
	open_span(encoder, event, group,
		  derive_context(encoder, event, group, parent ? &parent->placement.context : own));
	if (!is_slice)
		close_span(encoder, encoder->depth - 1);
}

void otlp_encoder_finish(struct otlp_encoder *encoder)
{
	close_until(encoder, INT64_MAX);
	otlp_batch_finish(&encoder->batch);
	for (size_t i = 0; i < COUNT_OF(encoder->open); i++)
		buffer_free(&encoder->open[i].fields);
	map_free(&encoder->counts_of_id);
	free(encoder);
}
