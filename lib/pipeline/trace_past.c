#include "lib/pipeline/trace_past.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/model/span_args.h"
#include "lib/model/translator.h"
#include "lib/pipeline/segment_index.h"
#include "lib/pipeline/segment_reader.h"
#include "lib/scan/trace_index.h"
#include "lib/spool/store.h"

/* Of more slices than this with one lane and the same times, some may change places. */
#define MAX_EQUAL_SLICES 64

/* Passes events to the query's timeline. */
struct loading {
	struct trace_query *query;
	struct trace_search search;
	struct translator translator; /* `from` is NULL if the events are in the query's catalog */
	struct event_consumer from_timeline;
	struct buffer copies, whole;
	size_t equal_start, equal_count; /* the last of `copies`: slices with the same times */
	/* Events of one trace mostly come in a row. */
	struct trace_id last_id;
	bool has_last, wants_last;
};

struct open_index {
	char *state_dir;
	uint64_t segment;
	struct trace_index index;
	struct extents extents;
	uint64_t last_offset; /* of the last block that was added */
	struct trace_search search;
};

static struct loading loading_of(struct trace_query *query, const struct catalog *from)
{
	return (struct loading){ .query = query,
				 .search = { .keys = query->keys, .key_count = query->key_count },
				 .translator = { .from = from, .to = query->catalog } };
}

ALWAYS_INLINE bool is_wanted(struct loading *loading, struct trace_id id)
{
	if (loading->has_last && trace_id_equal(id, loading->last_id))
		return loading->wants_last;
	loading->has_last = true;
	loading->last_id = id;
	return loading->wants_last = trace_search_wants(&loading->search, trace_id_key(id)) &&
				     loading->query->wants(loading->query, id);
}

static void flush(struct loading *loading)
{
	if (loading->copies.len)
		timeline_add(loading->query->timeline, buffer_str(&loading->copies));
	buffer_reset(&loading->copies, 4 * EVENT_BUFFER_FULL_BYTES);
	loading->equal_count = 0;
}

static void end_loading(struct loading *loading)
{
	flush(loading);
	translator_free(&loading->translator);
	buffer_free(&loading->copies);
	buffer_free(&loading->whole);
}

static const struct event *extend_piece(struct buffer *out, const struct event *last_piece)
{
	struct event_extras extras = event_extras(last_piece);
	struct event header = *last_piece;

	header.ts_ns = MIN(extras.began_ns, header.ts_ns);
	header.dur_ns = event_end_ns(last_piece) - header.ts_ns;
	header.flags &= (uint16_t)~EVENT_CONTINUED;
	header.count++; /* for its begin */
	buffer_reset(out, MiB);
	event_append(out, &header, event_args(last_piece), &extras);
	return event_set_flows(out, event_flows(last_piece));
}

/* Of two slices on a thread with the same times, a timeline takes the later as the parent, but
 * drains the parent first. So the last copy, at `start`, is moved before its equals. */
static void keep_nesting(struct loading *loading, size_t start)
{
	char *equals = loading->copies.data + loading->equal_start;
	const struct event *slice = (const struct event *)(loading->copies.data + start);
	const struct event *other = (const struct event *)equals;

	if (!loading->equal_count || loading->equal_count == MAX_EQUAL_SLICES ||
	    slice->thread != other->thread || slice->ts_ns != other->ts_ns ||
	    event_nesting_end_ns(slice) != event_nesting_end_ns(other)) {
		loading->equal_start = start;
		loading->equal_count = 1;
		return;
	}
	buffer_reset(&loading->whole, MiB);
	buffer_append(&loading->whole, slice, slice->size);
	memmove(equals + loading->whole.len, equals, start - loading->equal_start);
	memcpy(equals, loading->whole.data, loading->whole.len);
	loading->equal_count++;
}

static void pass_on(struct loading *loading, const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	bool nests = span && span->flags & SPAN_ON_THREAD &&
		     event_nesting_end_ns(event) > event->ts_ns && event->kind == EVENT_SLICE;
	size_t start = loading->copies.len;

	if (unlikely(event->flags & EVENT_CONTINUES))
		return;
	if (unlikely(event->flags & EVENT_CONTINUED) && event->kind == EVENT_SLICE)
		event = extend_piece(&loading->whole, event);
	if (loading->translator.from)
		translate_event(&loading->translator, event, &loading->copies);
	else
		buffer_append(&loading->copies, event, event->size);
	if (unlikely(nests))
		keep_nesting(loading, start);
	if (loading->copies.len >= EVENT_BUFFER_FULL_BYTES)
		flush(loading);
}

static void take_drained(struct event_consumer *consumer, const struct event *event)
{
	struct loading *loading = CONTAINER_OF(consumer, struct loading, from_timeline);
	const struct span_context *span = span_context_of(event);

	if (span && is_wanted(loading, span->trace_id))
		pass_on(loading, event);
}

static void discard(struct event_consumer *consumer, const struct event *event)
{
	(void)consumer, (void)event;
}

/* The timeline has a checkpoint as in the segment's pass, so that it cuts the same slices. */
static int load_by_sorting(const char *state_dir, uint64_t number, struct trace_query *query)
{
	struct catalog catalog;
	struct source_counts counted = { 0 };
	struct event_consumer checkpoint_out = { discard };
	struct segment_reader reader = { .spool.dir = state_dir,
					 .number = number,
					 .options = { .catalog = &catalog,
						      .source_counts = &counted,
						      .memory_bytes = query->memory_bytes,
						      .scratch_dir = state_dir,
						      .checkpoint_out = &checkpoint_out,
						      .frame_mapper = query->frame_mapper } };

	catalog_init(&catalog);

	struct loading loading = loading_of(query, &catalog);
	int err = segment_read(&reader);

	loading.from_timeline.put = take_drained;
	if (!err && reader.timeline)
		err = timeline_drain(reader.timeline, &loading.from_timeline);
	else if (!err && !store_status(state_dir, number, STORE_SEGMENT).st_nlink)
		err = -ENOENT;
	end_loading(&loading);
	if (reader.timeline)
		timeline_free(reader.timeline);
	buffer_free(&reader.carried_metadata);
	source_counts_free(&counted);
	catalog_free(&catalog);
	return err;
}

/* The trace that an event names itself, as it is stored. False if it names none. */
ALWAYS_INLINE bool read_trace_id(const struct catalog *catalog, struct span_keys keys,
				 const struct event *event, struct trace_id *id)
{
	const struct span_context *span = span_context_of(event);
	struct span_args args;

	if (span) {
		*id = span->trace_id;
		return true;
	}
	if (!keys.trace || event->kind != EVENT_SLICE ||
	    !span_args_read(catalog, keys, event, &args))
		return false;
	*id = args.span.trace_id;
	return args.span.flags & SPAN_TRACE_ID_IN_ARGS;
}

/* A trace that needs no sorting has only events that name it. The query's timeline gives a context
 * to those that have their ids in args. */
static int load_extents(struct segment_lookup *lookup, struct trace_query *query)
{
	struct loading loading = loading_of(query, &lookup->catalog);
	struct span_keys keys = span_keys_of(&lookup->catalog);
	struct trace_id id;

	for (struct block block;
	     extents_next_block(&lookup->extents, &lookup->file, lookup->end, &block);)
		EACH_EVENT(event, block.events)
			if (read_trace_id(&lookup->catalog, keys, event, &id) &&
			    is_wanted(&loading, id))
				pass_on(&loading, event);
	end_loading(&loading);
	return lookup->file.error;
}

int trace_past_load(const char *state_dir, uint64_t segment, struct trace_query *query)
{
	struct segment_lookup lookup = { .state_dir = state_dir,
					 .segment = segment,
					 .keys = query->keys,
					 .key_count = query->key_count };
	int err = segment_index_look_up(&lookup);

	if (!err && !lookup.needs_sorting)
		err = load_extents(&lookup, query);
	segment_lookup_free(&lookup);
	return err || !lookup.needs_sorting ? err : load_by_sorting(state_dir, segment, query);
}

static void choose_extent(struct trace_search *search, uint64_t key, uint32_t extent)
{
	(void)key;
	extents_choose(&CONTAINER_OF(search, struct open_index, search)->extents, extent);
}

struct open_index *open_index_new(const char *state_dir, uint64_t segment)
{
	struct open_index *index = must_alloc(sizeof(*index));

	index->state_dir = must_strdup(state_dir);
	index->segment = segment;
	index->index.fd = file_open_scratch(state_dir);
	index->search.found = choose_extent;
	return index;
}

void open_index_add(struct open_index *index, const struct catalog *catalog,
		    const struct block *block, uint64_t offset)
{
	uint32_t extent = extents_add_block(&index->extents, offset);
	struct span_keys keys = span_keys_of(catalog);
	struct trace_id id;

	index->last_offset = offset;
	EACH_EVENT(event, block->events)
		if (read_trace_id(catalog, keys, event, &id))
			trace_index_add(&index->index, trace_id_key(id), extent);
}

int open_index_load(struct open_index *index, struct trace_query *query)
{
	if (!query->key_count)
		return 0;
	index->search.keys = query->keys;
	index->search.key_count = query->key_count;
	/* On a full disk the index is incomplete, and any block may have the traces. */
	if (trace_index_search(&index->index, &index->search))
		for (uint32_t i = 0; i < extents_count(&index->extents); i++)
			extents_choose(&index->extents, i);
	if (!extents_any_chosen(&index->extents))
		return 0;

	struct loading loading = loading_of(query, NULL);
	struct span_keys keys = span_keys_of(query->catalog);
	struct block_file file;
	struct trace_id id;

	block_file_adopt(&file, store_open(index->state_dir, index->segment, STORE_SEGMENT), NULL);

	uint64_t end = file.size;

	for (struct block block; extents_next_block(&index->extents, &file, end, &block);) {
		EACH_EVENT(event, block.events)
			if (read_trace_id(query->catalog, keys, event, &id) &&
			    is_wanted(&loading, id) &&
			    (event_has_own_ids(query->catalog, keys, event) ||
			     sample_is_complete(event)))
				pass_on(&loading, event);
		/* Later blocks have not been added, and the catalog lacks their entries. */
		if (file.offset > index->last_offset)
			block_file_seek(&file, file.offset, file.offset);
	}
	end_loading(&loading);
	return block_file_close(&file);
}

void open_index_free(struct open_index *index)
{
	if (!index)
		return;
	if (index->index.fd >= 0)
		close(index->index.fd);
	trace_index_free(&index->index);
	extents_free(&index->extents);
	free(index->state_dir);
	free(index);
}
