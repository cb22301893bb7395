#include "lib/timeline/span_maker.h"

#include "lib/base/alloc.h"
#include "lib/model/pause.h"
#include "lib/timeline/order.h"

#define FIRST_PRUNE_COUNT 256
/* Of the spans that cross an event without enclosing it, this many are passed over. */
#define MAX_CROSSING 64
#define OWN_IDS (SPAN_TRACE_ID_IN_ARGS | SPAN_SPAN_ID_IN_ARGS)

struct open_span {
	struct span_context span;
	int64_t start_ns, nesting_end_ns;
	uint64_t key;
	uint32_t outer; /* the index of the previous one with its key, plus one */
	uint32_t name_start, name_len;
};

/* A piece that continues contains all that follows it. */
static int64_t open_until_ns(const struct event *event)
{
	return event->flags & EVENT_CONTINUES ? INT64_MAX : event_nesting_end_ns(event);
}

static struct str name_in(const struct buffer *names, const struct open_span *open)
{
	return open->name_len ? (struct str){ names->data + open->name_start, open->name_len }
			      : STR("");
}

static void push(struct span_maker *maker, struct open_span open, struct str name)
{
	open.outer = (uint32_t)map_get(&maker->innermost, open.key);
	open.name_start = (uint32_t)maker->names.len;
	open.name_len = (uint32_t)name.len;
	buffer_append_str(&maker->names, name);
	ARRAY_RESERVE(maker->open, maker->capacity, maker->count + 1);
	maker->open[maker->count++] = open;
	map_set(&maker->innermost, open.key, maker->count);
}

/* Forgets the spans that have ended. */
static void prune(struct span_maker *maker, int64_t now_ns)
{
	struct buffer names = maker->names;
	size_t count = maker->count;

	maker->names = (struct buffer){ 0 };
	maker->count = 0;
	map_clear(&maker->innermost);
	for (size_t i = 0; i < count; i++)
		if (maker->open[i].nesting_end_ns > now_ns && maker->count < SPAN_MAKER_MAX_OPEN)
			push(maker, maker->open[i], name_in(&names, &maker->open[i]));
	maker->prune_at = 2 * maker->count;
	buffer_free(&names);
}

static const struct open_span *find_enclosing(struct span_maker *maker, uint64_t key,
					      const struct event *event)
{
	uint32_t first = (uint32_t)map_get(&maker->innermost, key), at = first;
	int64_t end_ns = event_nesting_end_ns(event);

	while (at && maker->open[at - 1].nesting_end_ns <= event->ts_ns)
		at = maker->open[at - 1].outer;
	if (!at)
		map_remove(&maker->innermost, key);
	else if (at != first)
		map_set(&maker->innermost, key, at);
	for (unsigned tries = 0; at && tries < MAX_CROSSING; tries++) {
		const struct open_span *open = &maker->open[at - 1];

		if (open->start_ns <= event->ts_ns && open->nesting_end_ns >= end_ns &&
		    open->nesting_end_ns > event->ts_ns)
			return open;
		at = open->outer;
	}
	return NULL;
}

/* The same for every piece of a slice, and in every pass. */
static uint64_t derive_id(struct span_maker *maker, const struct event *slice,
			  const struct span_context *span)
{
	const struct catalog *catalog = maker->track_table->catalog;
	struct identity thread = catalog_thread(catalog, slice->thread);
	uint64_t id = catalog_process_key(catalog, thread.owner);

	id = event_is_async(slice) ? hash_pair(event_id(slice), id)
				   : catalog_identity_key(catalog, thread, id);
	id = hash_pair((uint64_t)event_extras(slice).began_ns, id ^ span->parent_id);
	id = hash_str(catalog_text(catalog, slice->name), id);
	maker->same_id_count = id == maker->last_id ? maker->same_id_count + 1 : 0;
	maker->last_id = id;
	return hash_pair(maker->same_id_count, id) | 1;
}

/* A sender that gives no span ids has only its threads' nesting, so its slices stay there. */
static bool stays_in_lane(const struct process_info *process, const struct event *event)
{
	enum lane_kind lane = lane_kind_of(event);

	return lane == LANE_THREAD ? !process->has_span_ids : lane != LANE_ASYNC;
}

/* Completes `found` from the span around the event, if any. False if it is in no trace. */
static bool complete(struct span_maker *maker, const struct event *event,
		     const struct open_span *around, struct span_args *found)
{
	const struct process_info *process = process_info_of(maker->track_table, event->thread);
	struct span_context *span = &found->span;

	if (!(span->flags & SPAN_TRACE_ID_IN_ARGS)) {
		if (!around || event_is_pause(maker->track_table->catalog, event))
			return false;
		span->trace_id = around->span.trace_id;
		span->flags |= around->span.flags & SPAN_TRACE_FORM_FLAGS;
		found->trace_name = name_in(&maker->names, around);
	} else if (span->flags & SPAN_NAMED_TRACE && process->host) {
		span->trace_id =
			trace_id_on_host(found->trace_name,
					 catalog_text(maker->track_table->catalog, process->host));
	}
	/* With both ids of its own and no parent id, it is a root. */
	if (!span->parent_id && (span->flags & OWN_IDS) != OWN_IDS && around &&
	    trace_id_equal(span->trace_id, around->span.trace_id) &&
	    span->span_id != around->span.span_id)
		span->parent_id = around->span.span_id;
	if (event->kind == EVENT_INSTANT) {
		span->span_id = span->span_id ? span->span_id : span->parent_id;
		span->parent_id = 0;
	} else if (!span->span_id) {
		span->span_id = derive_id(maker, event, span);
		span->flags |= SPAN_DERIVED_ID;
	}
	if (stays_in_lane(process, event))
		span->flags |= SPAN_ON_THREAD;
	return true;
}

static const struct event *copy_with_fields(struct span_maker *maker, const struct event *event,
					    struct str fields)
{
	struct event_extras extras = event_extras(event);

	extras.fields = fields;
	buffer_reset(&maker->copy, MiB);
	event_append(&maker->copy, event, event_args(event), &extras);
	return event_set_flows(&maker->copy, event_flows(event));
}

static const struct event *copy_with(struct span_maker *maker, const struct event *event,
				     const struct span_args *found)
{
	struct event_extras extras = event_extras(event);
	struct buffer *fields = &maker->fields;

	fields->len = 0;
	span_fields_append(fields, &found->span, found->trace_name);
	if (fields->len + extras.fields.len <= EVENT_MAX_FIELDS_BYTES)
		buffer_append_str(fields, extras.fields);
	return copy_with_fields(maker, event, buffer_str(fields));
}

static uint64_t key_of_cut(const struct event *slice)
{
	uint64_t key = event_is_async(slice) ? async_group_of(slice) : slice->thread;

	key = hash_pair(key, (uint64_t)event_extras(slice).began_ns + slice->name);
	return hash_pair(key, (uint64_t)event_end_ns(slice));
}

static const struct event *put(struct span_maker *maker, const struct event *event)
{

	uint64_t key = event_is_async(event) ? async_group_of(event) : 0;
	const struct open_span *around = find_enclosing(maker, key, event);
	struct span_args found;

	/* One that comes from another daemon has a context already. */
	if (!span_context_of(event)) {
		span_args_read(maker->track_table->catalog, maker->keys, event, &found);
		if (!complete(maker, event, around, &found))
			return event;
		event = copy_with(maker, event, &found);
	}
	if (open_until_ns(event) == event->ts_ns)
		return event;
	if (maker->count >= MAX(maker->prune_at, FIRST_PRUNE_COUNT))
		prune(maker, event->ts_ns);
	push(maker,
	     (struct open_span){ .span = *span_context_of(event),
				 .start_ns = event->ts_ns,
				 .nesting_end_ns = open_until_ns(event),
				 .key = key },
	     event_field_find(event_fields(event), EVENT_FIELD_TRACE_NAME));
	return event;
}

void span_maker_put_whole(struct span_maker *maker, const struct event *whole)
{
	const struct event *span = put(maker, whole);
	struct str fields = event_fields(span);

	if (!span_context_of(span))
		return;
	buffer_append_str(&maker->begun, STR_OF_VALUE(fields.len));
	map_set(&maker->begun_at, key_of_cut(whole), maker->begun.len);
	buffer_append_str(&maker->begun, fields);
}

const struct event *span_maker_put(struct span_maker *maker, const struct event *event)
{
	if (event->kind > EVENT_INSTANT)
		return event;

	size_t at = unlikely(event->flags & EVENT_CONTINUED) && event->kind == EVENT_SLICE
			    ? map_get(&maker->begun_at, key_of_cut(event))
			    : 0;

	if (!at)
		return put(maker, event);

	struct str fields = { maker->begun.data + at, 0 };

	memcpy(&fields.len, fields.data - sizeof(fields.len), sizeof(fields.len));
	return copy_with_fields(maker, event, fields);
}

void span_maker_end_track(struct span_maker *maker)
{
	maker->begun.len = 0;
	map_free(&maker->begun_at);
	maker->count = maker->prune_at = maker->names.len = 0;
	map_free(&maker->innermost);
}

void span_maker_free(struct span_maker *maker)
{
	free(maker->open);
	map_free(&maker->innermost);
	map_free(&maker->begun_at);
	buffer_free(&maker->begun);
	buffer_free(&maker->names);
	buffer_free(&maker->fields);
	buffer_free(&maker->copy);
}
