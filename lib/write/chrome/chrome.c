/* Writes lanes and traces as Chrome trace events: a JSON document, or NDJSON. */
#include <inttypes.h>

#include "lib/base/alloc.h"
#include "lib/model/heap_profile.h"
#include "lib/model/host_name.h"
#include "lib/model/piece.h"
#include "lib/model/saved_span.h"
#include "lib/write/chrome/heap.h"
#include "lib/write/chrome/profile.h"
#include "lib/write/chrome/spans.h"
#include "lib/write/format.h"
#include "lib/write/json_args.h"

struct open_slice {
	struct event header;
	struct event_extras extras;
	bool needs_end;
	size_t args_offset; /* in `piece_args` */
};

struct chrome {
	struct writer writer;
	struct chrome_events events;
	struct chrome_profile profile;
	struct chrome_heap heap;
	struct chrome_spans spans;
	const struct catalog *catalog;
	size_t phase_offset; /* of the last event's "ph" in the output, if it is an X; else 0 */
	unsigned depth;
	struct open_slice open[LANE_MAX_DEPTH + 1];
	struct buffer piece_args; /* the "args" of each open piece, repeated on its end */
	struct map pieces_of_key;
};

static struct chrome *chrome_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct chrome, writer);
}

static void append_time(struct buffer *out, struct str key, int64_t ns)
{
	buffer_append_str(out, key);
	json_append_scaled(out, ns, 3);
}

static struct buffer *begin(struct chrome *chrome, uint32_t thread, struct str name, int64_t ts_ns)
{
	chrome->phase_offset = 0;
	return chrome_begin_event(&chrome->events, thread, name, ts_ns);
}

/* Ids are made local, since those of different senders may be equal. */
static struct buffer *begin_named(struct chrome *chrome, const struct event *event, uint64_t id,
				  int64_t ts_ns)
{
	struct buffer *out =
		begin(chrome, event->thread, catalog_text(chrome->catalog, event->name), ts_ns);

	if (event->category || event_is_async(event)) {
		buffer_append_str(out, STR(",\"cat\":"));
		json_append_quoted(out, catalog_text(chrome->catalog, event->category));
	}
	if (event_is_async(event))
		buffer_format(out,
			      event->flags & EVENT_ID_HEX ? ",\"id2\":{\"local\":\"0x%" PRIx64 "\"}"
							  : ",\"id2\":{\"local\":\"%" PRIu64 "\"}",
			      id);
	return out;
}

/* Appends what a reader needs to join this piece with the other pieces of its slice. */
static void append_piece_info(struct chrome *chrome, struct buffer *out, const struct event *piece,
			      uint64_t id)
{
	struct event_extras extras = event_extras(piece);
	uint64_t key = key_of_piece(piece, extras.began_ns, id);
	uint64_t repeat = map_get(&chrome->pieces_of_key, key);

	map_set(&chrome->pieces_of_key, key, repeat + 1);
	buffer_format(out, "\"traced\":{\"continued\":%s,\"continues\":%s,\"began_ns\":%" PRId64,
		      piece->flags & EVENT_CONTINUED ? "true" : "false",
		      piece->flags & EVENT_CONTINUES ? "true" : "false", extras.began_ns);
	if (repeat)
		buffer_format(out, ",\"repeat\":%" PRIu64, repeat);
	buffer_append_str(out, STR("}"));
}

static void append_args(struct chrome *chrome, struct buffer *out, const struct event *event)
{
	unsigned piece = event->flags & (EVENT_CONTINUED | EVENT_CONTINUES);

	if (!event->args_bytes && !piece)
		return;
	buffer_append_str(out, STR(",\"args\":{"));
	json_append_members(out, chrome->catalog, event_args(event));
	if (piece) {
		buffer_append(out, ",", event->args_bytes > 0);
		append_piece_info(chrome, out, event, event_extras(event).id);
	}
	buffer_append_str(out, STR("}"));
}

/* Both ends of a flow link need the same name, and times inside their slices, so that they bind to
 * those slices. */
static void write_flow_links(struct chrome *chrome, const struct event *owner)
{
	struct str points = event_is_flow(owner) ? (struct str){ (const char *)owner, owner->size }
						 : event_flows(owner);

	EACH_EVENT(point, points)
		if (point->flow_link)
			buffer_format(
				begin(chrome, owner->thread, STR("flow"),
				      MAX(point->ts_ns, owner->ts_ns)),
				",\"cat\":\"flow\",\"id\":%" PRIu64 ",\"ph\":%s", point->flow_link,
				point->flags & EVENT_FLOW_IN ? "\"f\",\"bp\":\"e\"" : "\"s\"");
}

static void append_begin(struct buffer *out, struct open_slice *open)
{
	buffer_append_str(out, event_is_async(&open->header) ? STR(",\"ph\":\"b\"")
							     : STR(",\"ph\":\"B\""));
	open->needs_end = !(open->header.flags & EVENT_UNFINISHED);
}

/* If two complete events have the same times, readers disagree on which is the parent. So the
 * parent is rewritten as a begin and an end. */
static void open_slice(struct writer *writer, const struct event *slice)
{
	struct chrome *chrome = chrome_of(writer);
	struct open_slice *open = &chrome->open[chrome->depth++];
	struct buffer *out = &chrome->events.out_stream->buffer;

	if (chrome->phase_offset && chrome->depth > 1 && open[-1].header.ts_ns == slice->ts_ns &&
	    open[-1].header.dur_ns == slice->dur_ns) {
		out->len = chrome->phase_offset;
		append_begin(out, open - 1);
	}
	*open = (struct open_slice){ *slice, event_extras(slice), false, chrome->piece_args.len };
	write_flow_links(chrome, slice);
	if (span_context_of(slice))
		chrome_spans_prepare(&chrome->spans, slice, 0);
	begin_named(chrome, slice, open->extras.id, slice->ts_ns);

	size_t args_start = out->len;

	append_args(chrome, out, slice);
	if (slice->flags & (EVENT_CONTINUED | EVENT_CONTINUES))
		buffer_append_str(&chrome->piece_args, str_after(buffer_str(out), args_start));
	if (span_context_of(slice))
		chrome_spans_append_member(&chrome->spans, out);
	if (slice->flags & EVENT_HAS_CPU)
		append_time(out, STR(",\"tts\":"), open->extras.cpu_ts_ns);
	if (event_is_async(slice) || slice->flags & EVENT_UNFINISHED) {
		append_begin(out, open);
		return;
	}
	chrome->phase_offset = out->len;
	append_time(out, STR(",\"ph\":\"X\",\"dur\":"), slice->dur_ns);
	if (slice->flags & EVENT_HAS_CPU && open->extras.cpu_dur_ns >= 0)
		append_time(out, STR(",\"tdur\":"), open->extras.cpu_dur_ns);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct chrome *chrome = chrome_of(writer);
	const struct open_slice *open = &chrome->open[--chrome->depth];
	struct str piece_args = str_after(buffer_str(&chrome->piece_args), open->args_offset);

	chrome->piece_args.len = open->args_offset;
	chrome->phase_offset = 0;
	if (!open->needs_end)
		return;

	struct buffer *out = begin_named(chrome, &open->header, open->extras.id, end_ns);

	buffer_append_str(out, piece_args);
	buffer_append_str(out, event_is_async(&open->header) ? STR(",\"ph\":\"e\"")
							     : STR(",\"ph\":\"E\""));
	if (open->header.flags & EVENT_HAS_CPU && open->extras.cpu_dur_ns >= 0)
		append_time(out, STR(",\"tts\":"),
			    open->extras.cpu_ts_ns + open->extras.cpu_dur_ns);
}

/* A counter's track name is the event name, a space and the series name. */
static void write_counter(struct chrome *chrome, const struct event *counter)
{
	struct str name = catalog_text(chrome->catalog, counter->name);
	const char *space = name.len ? memrchr(name.data + 1, ' ', name.len - 1) : NULL;
	struct buffer *out = begin(chrome, counter->thread,
				   space ? str_between(name.data, space) : STR(""), counter->ts_ns);

	buffer_append_str(out, STR(",\"ph\":\"C\",\"args\":{"));
	json_append_quoted(out, space ? str_between(space + 1, str_end(name)) : name);
	buffer_append_str(out, STR(":"));
	json_append_double(out, counter->value);
	buffer_append_str(out, STR("}"));
}

static void write_instant(struct chrome *chrome, const struct event *event)
{
	if (span_context_of(event))
		chrome_spans_prepare(&chrome->spans, event, 0);

	struct buffer *out = begin_named(chrome, event, event_extras(event).id, event->ts_ns);

	append_args(chrome, out, event);
	if (span_context_of(event))
		chrome_spans_append_member(&chrome->spans, out);
	buffer_append_str(out, event_is_async(event)             ? STR(",\"ph\":\"n\"")
			       : event->flags & EVENT_TRACE_WIDE ? STR(",\"ph\":\"i\",\"s\":\"g\"")
			       : event->flags & EVENT_PROCESS_WIDE
				       ? STR(",\"ph\":\"i\",\"s\":\"p\"")
				       : STR(",\"ph\":\"i\",\"s\":\"t\""));
	write_flow_links(chrome, event);
}

static void write_loss(struct chrome *chrome, const struct event *loss)
{
	struct buffer *out = begin(chrome, loss->thread, STR("dropped_events"), loss->ts_ns);

	buffer_format(out,
		      ",\"ph\":\"M\",\"args\":{\"count\":%" PRId64 ",\"cause\":", loss->number);
	json_append_quoted(out, catalog_text(chrome->catalog, loss->name));
	buffer_append_str(out, STR("}"));
}

static void write_point(struct writer *writer, const struct event *event)
{
	struct chrome *chrome = chrome_of(writer);

	if (event_is_heap_sample(chrome->catalog, event))
		chrome_heap_add(&chrome->heap, event);
	else if (event->kind == EVENT_SAMPLE)
		chrome_profile_add(&chrome->profile, event);
	else if (event->kind == EVENT_COUNTER)
		write_counter(chrome, event);
	else if (event->kind == EVENT_LOSS)
		write_loss(chrome, event);
	else
		write_instant(chrome, event);
}

/* The same in every file that has a piece of the span. */
static uint64_t async_id_of(const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	return hash_pair(trace_id_hash(span->trace_id) + (uint64_t)event_extras(event).began_ns,
			 span->span_id);
}

/* The phase that our reader takes an event of a trace for, unless it was async all along. A begin
 * pairs by its thread's nesting unless it is a piece, so an unfinished span is an X with no length.
 */
static char original_phase(const struct event *event)
{
	if (event_is_async(event))
		return '\0';
	if (event->kind != EVENT_SLICE)
		return 'i';
	return event->flags & EVENT_UNFINISHED && event->flags & EVENT_CONTINUED ? 'B' : 'X';
}

static struct buffer *begin_async(struct chrome *chrome, const struct event *event, uint64_t id,
				  int64_t ts_ns, struct str phase)
{
	struct event header = *event;

	header.flags |= EVENT_HAS_ID | EVENT_ID_HEX;

	struct buffer *out = begin_named(chrome, &header, id, ts_ns);

	buffer_append_str(out, phase);
	return out;
}

static void write_span_end(struct chrome *chrome, const struct event *span, uint64_t id,
			   struct str piece_info)
{
	struct buffer *out =
		begin_async(chrome, span, id, event_end_ns(span), STR(",\"ph\":\"e\""));

	if (!event_is_async(span))
		buffer_append_str(out, STR(",\"" SAVED_SPAN_KEY "\":{\"as\":\"E\"}"));
	else if (piece_info.len)
		buffer_format(out, ",\"args\":{%.*s}", STR_ARG(piece_info));
}

static void write_in_trace(struct chrome *chrome, const struct event *event, uint64_t id,
			   bool is_orphan)
{
	struct event_extras extras = event_extras(event);
	bool has_end = event->kind == EVENT_SLICE && !(event->flags & EVENT_UNFINISHED);
	struct buffer *piece_info = &chrome->piece_args;

	write_flow_links(chrome, event);
	chrome_spans_prepare(&chrome->spans, event, original_phase(event));

	struct buffer *out =
		begin_async(chrome, event, id, event->ts_ns,
			    event->kind == EVENT_SLICE ? STR(",\"ph\":\"b\",\"args\":{")
						       : STR(",\"ph\":\"n\",\"args\":{"));

	chrome_spans_append_args(&chrome->spans, out, event, is_orphan);
	if (event->flags & (EVENT_CONTINUED | EVENT_CONTINUES)) {
		append_piece_info(chrome, piece_info, event, event_is_async(event) ? id : 0);
		buffer_format(out, "%s%.*s", str_end(buffer_str(out))[-1] == '{' ? "" : ",",
			      STR_ARG(buffer_str(piece_info)));
	}
	buffer_append_str(out, STR("}"));
	chrome_spans_append_member(&chrome->spans, out);
	if (has_end && !event_is_async(event))
		append_time(out, STR(",\"dur\":"), event->dur_ns);
	if (event->flags & EVENT_HAS_CPU)
		append_time(out, STR(",\"tts\":"), extras.cpu_ts_ns);
	if (event->flags & EVENT_HAS_CPU && has_end && extras.cpu_dur_ns >= 0)
		append_time(out, STR(",\"tdur\":"), extras.cpu_dur_ns);
	if (has_end)
		write_span_end(chrome, event, id, buffer_str(piece_info));
	piece_info->len = 0;
}

/* An instant follows its span, and shares its id. */
static void write_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	uint64_t id = 0;

	(void)rank;
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		const struct event *event = span_tree_event(tree, node);

		if (!node->is_instant || !node->depth)
			id = async_id_of(event) + node->is_instant;
		write_in_trace(chrome_of(writer), event, id, node->is_orphan && !node->is_instant);
	}
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	(void)writer;
	(void)lane;
}

static void end_lane(struct writer *writer)
{
	chrome_profile_end(&chrome_of(writer)->profile);
	chrome_heap_flush(&chrome_of(writer)->heap);
}

static void finish(struct writer *writer)
{
	chrome_end_file(&chrome_of(writer)->events);
	buffer_free(&chrome_of(writer)->piece_args);
	chrome_spans_free(&chrome_of(writer)->spans);
	map_free(&chrome_of(writer)->pieces_of_key);
	free(chrome_of(writer));
}

static void describe(struct chrome *chrome, uint32_t thread, const char *name, const char *key,
		     struct str text, int32_t number, uint32_t host)
{
	if (!text.len && !number)
		return;

	struct buffer *out = begin(chrome, thread, str_of(name), 0);

	/* speedscope looks for samples only if the first event has a category. */
	buffer_format(out, ",\"cat\":\"__metadata\",\"ph\":\"M\",\"args\":{\"%s\":", key);
	if (number)
		json_append_scaled(out, number, 0);
	else
		json_append_quoted(out, text);
	if (host) {
		buffer_format(out, ",\"" SAVED_HOST_KEY "\":");
		json_append_quoted(out, catalog_text(chrome->catalog, host));
	}
	buffer_append_str(out, STR("}"));
}

static void describe_threads(struct chrome *chrome, const struct track_table *track_table)
{
	struct buffer name = { 0 };

	for (uint32_t i = 1; i < track_table->thread_count; i++) {
		const struct process_info *process = process_info_of(track_table, i);

		if (process->present && process->first_thread == i) {
			name.len = 0;
			track_table_append_process_name(
				track_table, catalog_process_of(chrome->catalog, i), &name);
			describe(chrome, i, "process_name", "name", buffer_str(&name), 0,
				 process->host);
			describe(chrome, i, "process_labels", "labels",
				 catalog_text(chrome->catalog, process->labels), 0, 0);
			describe(chrome, i, "process_sort_index", "sort_index", STR(""),
				 process->sort_index, 0);
		}
		if (track_table->threads[i].present && !heap_thread_of(track_table, i).kind) {
			name.len = 0;
			track_table_append_thread_name(track_table, i, &name);
			describe(chrome, i, "thread_name", "name", buffer_str(&name), 0, 0);
			describe(chrome, i, "thread_sort_index", "sort_index", STR(""),
				 track_table->threads[i].sort_index, 0);
		}
	}
	buffer_free(&name);
}

static struct writer *open_events(struct writer_context context, bool is_document)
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
	struct chrome *chrome = must_alloc(sizeof(*chrome));

	chrome->writer.ops = &ops;
	chrome->catalog = context.track_table->catalog;
	chrome->events = (struct chrome_events){ .out_stream = context.out_stream,
						 .track_table = context.track_table,
						 .is_document = is_document };
	chrome->heap.events = chrome->profile.events = chrome->spans.events = &chrome->events;
	describe_threads(chrome, context.track_table);
	return &chrome->writer;
}

struct writer *chrome_json_open(struct writer_context context)
{
	return open_events(context, true);
}

struct writer *ndjson_open(struct writer_context context)
{
	return open_events(context, false);
}
