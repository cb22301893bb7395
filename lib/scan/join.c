/* What is emitted here must pair with what the readers make of our own files: see
 * lib/read/perfetto/slices.c and lib/read/chrome/pieces.c. */
#include "lib/scan/join.h"

#include "lib/model/host_name.h"
#include "lib/model/piece.h"
#include "lib/model/resource_process.h"
#include "lib/model/span_context.h"
#include "lib/model/span_flow.h"

/* A longer run of slices with equal times is reversed in parts, and may nest in another order. */
#define MAX_TIED_BYTES MiB
#define ID_SCOPES (EVENT_ID_LOCAL | EVENT_ID_GLOBAL)

struct join {
	struct event_consumer consumer;
	struct join_options options;
	struct file_scan *files;
	const struct track_table *track_table;
	struct origin origin;
	struct translator translator;
	uint64_t file_tag; /* keeps its flow links apart from those of the files */
	struct map pieces_of_key;
	struct buffer copy, text;

	/* Slices with equal times, each followed by its size. They are drained parent first, and a
	 * timeline takes the last added for the parent, so they are emitted in reverse. */
	struct buffer tied;
	int64_t tied_start_ns, tied_end_ns;
	int err; /* the scan's; draining cannot be stopped */
};

static struct buffer *output_of(const struct join *join)
{
	return &join->files->event_buffer.events;
}

static uint32_t add_text(struct join *join)
{
	return catalog_add_text(join->translator.to, buffer_str(&join->text));
}

/* False if the files know the thread only by the names and ids that they show. */
static bool keeps_identity(const struct join *join, uint32_t thread)
{
	const struct catalog *catalog = join->track_table->catalog;

	return join->options.is_from_files ||
	       (!join->options.follows_json &&
		process_is_resource(catalog, catalog_process_of(catalog, thread)));
}

static void append_name_without_host(struct join *join, uint32_t thread)
{
	const struct track_table *table = join->track_table;
	struct buffer shown = { 0 };

	track_table_append_process_name(table, catalog_process_of(table->catalog, thread), &shown);
	buffer_append_str(&join->text,
			  name_without_host(buffer_str(&shown),
					    catalog_text(table->catalog,
							 process_info_of(table, thread)->host)));
	buffer_free(&shown);
}

/* The files say who another host's process is, and know only its threads as shown. */
static bool keeps_process(const struct join *join, uint32_t thread)
{
	const struct track_table *table = join->track_table;

	return keeps_identity(join, thread) ||
	       (join->options.follows_json
			? process_saves_pid(table, catalog_process_of(table->catalog, thread))
			: process_info_of(table, thread)->host != 0);
}

/* `thread` is the drained timeline's, and `joined` is the same thread in the scan's catalog. */
static void copy_property(struct join *join, uint32_t thread, uint32_t joined,
			  enum property property)
{
	const struct track_table *table = join->track_table;
	struct event event = { .thread = thread, .property = property };
	bool is_as_shown =
		property == PROPERTY_PROCESS_NAME
			? !keeps_process(join, thread)
			: property == PROPERTY_THREAD_NAME && !keeps_identity(join, thread);

	track_table_get_property(table, &event);
	if (is_as_shown) {
		join->text.len = 0;
		if (property == PROPERTY_THREAD_NAME)
			track_table_append_thread_name(table, thread, &join->text);
		else
			append_name_without_host(join, thread);
		event.name = add_text(join);
	} else {
		event.name = translate_id(&join->translator, TABLE_TEXTS, event.name);
	}
	event.thread = joined;
	if (event.name || event.number)
		event_append(output_of(join), &event, STR(""), NULL);
}

static uint32_t identify_as_shown(struct join *join, uint32_t thread)
{
	const struct track_table *table = join->track_table;
	uint32_t process = catalog_process_of(table->catalog, thread);
	struct identity tid = identity_of_number(table->threads[thread].tid);

	if (keeps_process(join, thread) && join->options.follows_json) {
		struct identity id = catalog_process(table->catalog, process);

		origin_name_sender(&join->origin, catalog_text(table->catalog, id.owner));
		return origin_thread(&join->origin, id, tid);
	}
	if (keeps_process(join, thread)) {
		tid.owner = translate_id(&join->translator, TABLE_PROCESSES, process);
		return catalog_add_thread(join->translator.to, tid);
	}
	join->text.len = 0;
	track_table_append_process_name(table, process, &join->text);
	origin_name_sender(&join->origin, buffer_str(&join->text));
	return origin_thread(&join->origin, identity_of_number(process_info_of(table, thread)->pid),
			     tid);
}

/* Gives a thread its number in the scan's catalog, and emits its properties and its process's. */
static void add_thread(struct join *join, uint32_t thread)
{
	static const enum property properties[] = {
		PROPERTY_PROCESS_NAME, PROPERTY_PROCESS_LABELS,    PROPERTY_PROCESS_SORT_INDEX,
		PROPERTY_THREAD_NAME,  PROPERTY_THREAD_SORT_INDEX, PROPERTY_SAMPLE_UNIT,
	};
	struct translator *translator = &join->translator;

	if (!thread || translator_knows(translator, TABLE_THREADS, thread))
		return;

	uint32_t process_count = catalog_count(translator->to, TABLE_PROCESSES);
	uint32_t joined = keeps_identity(join, thread)
				  ? translate_id(translator, TABLE_THREADS, thread)
				  : identify_as_shown(join, thread);

	*translator_entry(translator, TABLE_THREADS, thread) = joined;
	for (size_t i = 0; i < COUNT_OF(properties); i++)
		if (!property_is_of_thread(properties[i]) ||
		    join->track_table->threads[thread].present)
			copy_property(join, thread, joined, properties[i]);
	if (keeps_process(join, thread))
		copy_property(join, thread, joined, PROPERTY_PROGRAM);
	copy_property(join, thread, joined, PROPERTY_HOST);
	/* A process that the files have brings its shift from there, as a label. */
	if (catalog_count(translator->to, TABLE_PROCESSES) > process_count)
		copy_property(join, thread, joined, PROPERTY_CLOCK_SHIFT_NS);
}

/* Emits one end of a flow link. `owner` is its slice, or the point itself if it has none. */
static void emit_link_end(struct join *join, const struct event *point, const struct event *owner)
{
	bool is_head = point->flags & EVENT_FLOW_IN;
	struct event end = { .kind = is_head ? EVENT_FLOW_FINISH : EVENT_FLOW_START,
			     .count = point == owner,
			     .flags = EVENT_HAS_ID | EVENT_ID_GLOBAL |
				      (is_head ? EVENT_FLOW_IN : EVENT_FLOW_OUT),
			     .thread = owner->thread,
			     .source = point->source,
			     .name = owner->name,
			     .ts_ns = owner->ts_ns };

	if (join->options.follows_json) {
		end.name = end.category = catalog_add_own_text(join->translator.to, STR("flow"));
		end.ts_ns = MAX(point->ts_ns, owner->ts_ns);
	} else {
		end.flags |= EVENT_BINDS_OWN;
	}
	event_append(output_of(join), &end, STR(""),
		     &(struct event_extras){ .id = point->flow_link + join->file_tag });
}

static void emit_tied(struct join *join)
{
	struct buffer *tied = &join->tied;

	while (tied->len) {
		uint32_t size = load_u32(tied->data + tied->len - sizeof(size));

		tied->len -= sizeof(size) + size;
		buffer_append(output_of(join), tied->data + tied->len, size);
	}
}

/* Holds `header`, which is `slice` or its end, until a slice with other times comes. */
static void hold(struct join *join, const struct event *slice, const struct event *header)
{
	struct event_extras extras = event_extras(slice);

	if (slice->ts_ns != join->tied_start_ns ||
	    event_nesting_end_ns(slice) != join->tied_end_ns || join->tied.len > MAX_TIED_BYTES)
		emit_tied(join);
	join->tied_start_ns = slice->ts_ns;
	join->tied_end_ns = event_nesting_end_ns(slice);

	uint32_t size = event_append(&join->tied, header, event_args(slice), &extras)->size;

	buffer_append(&join->tied, &size, sizeof(size));
	/* Slices with no length keep their order. */
	if (join->tied_end_ns == slice->ts_ns)
		emit_tied(join);
}

/* A Perfetto file has U+2400 for each NUL in a name. */
static uint32_t name_in_perfetto(struct join *join, uint32_t name)
{
	struct str text = catalog_text(join->translator.to, name);

	join->text.len = 0;
	for (const char *at = text.data; at < str_end(text); at++)
		buffer_append_str(&join->text, *at ? (struct str){ at, 1 } : STR("\xe2\x90\x80"));
	return add_text(join);
}

/* A Perfetto file has async slices on the track of their process, whose tid is the pid. */
static uint32_t thread_of_process(struct catalog *catalog, uint32_t thread)
{
	uint32_t process = catalog_process_of(catalog, thread);

	return catalog_add_thread(
		catalog, (struct identity){ .owner = process,
					    .number = catalog_process(catalog, process).number });
}

/* Whether the files have the begin of a piece with that key. Nested slices may have one key. */
static bool is_begun(struct join *join, uint64_t key)
{
	struct map *begun = &join->files->reading.begun_pieces;
	uint64_t count = map_get(&join->pieces_of_key, key) + 1;

	map_set(&join->pieces_of_key, key, count);
	if (count <= map_get(begun, key))
		return true;
	map_set(begun, key, count);
	return false;
}

static void emit_piece(struct join *join, const struct event *piece)
{
	struct event_extras extras = event_extras(piece);
	struct event header = *piece;

	if (!join->options.follows_json && event_is_async(piece))
		header.thread = thread_of_process(join->translator.to, piece->thread);

	uint64_t key = key_of_piece(&header, extras.began_ns, extras.id);
	bool ends = !(piece->flags & EVENT_UNFINISHED);

	header.thread = piece->thread;
	header.flags &= (uint16_t) ~(EVENT_CONTINUED | EVENT_UNFINISHED);
	if (is_begun(join, key)) {
		header.kind = EVENT_END;
		header.ts_ns = event_end_ns(piece);
		header.stack_slot = key;
		if (ends)
			hold(join, piece, &header);
	} else if (ends) {
		hold(join, piece, &header);
	} else {
		header.kind = EVENT_BEGIN;
		header.stack_slot = key;
		event_append(output_of(join), &header, event_args(piece), &extras);
	}
}

/* A whole span, or an instant of one. It is not held, since its own events must follow it. */
static void emit_in_trace(struct join *join, struct event *event)
{
	struct event_extras extras = event_extras(event);
	struct buffer *points = &join->text;

	event->count = !(span_context_of(event)->flags & SPAN_OWN_EVENT);
	if (event->flags & EVENT_UNFINISHED)
		event->dur_ns = 0;
	points->len = 0;
	EACH_EVENT(point, event_flows(event))
		if (point->flow_link)
			span_flow_append(points, output_of(join), event,
					 point->flow_link + join->file_tag,
					 point->flags & EVENT_FLOW_IN);
	event_append(output_of(join), event, event_args(event), &extras)->size +=
		(uint32_t)points->len;
	buffer_append_str(output_of(join), buffer_str(points));
}

/* `event` is a copy in the scan's catalog. */
static void emit(struct join *join, struct event *event)
{
	struct str points = event_flows(event);
	bool is_piece = event->kind == EVENT_SLICE && event->flags & EVENT_CONTINUED;
	bool follows_json = join->options.follows_json;

	if (event_is_in_trace(event) && !is_piece) {
		emit_in_trace(join, event);
		return;
	}
	/* A reader counts a slice as one event, even if it was sent as a begin and an end. */
	event->count = event->kind != EVENT_LOSS;
	if (event_is_async(event))
		event->flags = (uint16_t)((event->flags & ~ID_SCOPES &
					   ~(follows_json ? 0 : EVENT_ID_HEX)) |
					  EVENT_ID_LOCAL);
	if (is_piece && !follows_json && !event_is_in_trace(event)) {
		event->name = name_in_perfetto(join, event->name);
		event->category = name_in_perfetto(join, event->category);
	}
	EACH_EVENT(point, points)
		if (point->flow_link && !event_is_in_trace(event))
			emit_link_end(join, point, event);
	if (event_is_flow(event) && event->flow_link) {
		emit_link_end(join, event, event);
	} else if (is_piece) {
		emit_piece(join, event);
	} else if (event->kind == EVENT_SLICE) {
		event->dur_ns = event->flags & EVENT_UNFINISHED ? 0 : event->dur_ns;
		hold(join, event, event);
	} else {
		struct event_extras extras = event_extras(event);

		event_append(output_of(join), event, event_args(event), &extras);
	}
}

static void put(struct event_consumer *consumer, const struct event *drained)
{
	struct join *join = CONTAINER_OF(consumer, struct join, consumer);
	const struct event *event =
		join->err ? NULL : join->options.select(join->options.context, drained);

	if (!event)
		return;
	add_thread(join, event->thread);
	buffer_reset(&join->copy, MiB);
	emit(join, translate_event(&join->translator, event, &join->copy));
	if (output_of(join)->len >= EVENT_BUFFER_FULL_BYTES)
		join->err = file_scan_flush(join->files);
}

int scan_join(struct file_scan *files, struct timeline *timeline, struct join_options options)
{
	const struct track_table *table = timeline_track_table(timeline);
	struct join join = {
		.consumer = { put },
		.options = options,
		.files = files,
		.track_table = table,
		.origin = file_scan_origin(files),
		.translator = { .from = table->catalog, .to = files->event_buffer.catalog },
		.file_tag = ++files->reading.document_count * 2 * FLOW_LINK_SHARED,
	};

	/* A file names every thread that was present, even if the rules keep none of its events. */
	for (uint32_t i = 1; !options.is_from_files && i < table->thread_count; i++) {
		const struct process_info *process = process_info_of(table, i);

		if (table->threads[i].present || (process->present && process->first_thread == i))
			add_thread(&join, i);
	}

	int err = timeline_drain(timeline, &join.consumer);

	emit_tied(&join);
	if (!err)
		err = join.err ? join.err : file_scan_flush(files);
	origin_close(&join.origin);
	translator_free(&join.translator);
	map_free(&join.pieces_of_key);
	buffer_free(&join.copy);
	buffer_free(&join.text);
	buffer_free(&join.tied);
	return err;
}
