#include "lib/explain/activity_reader.h"

#include "lib/base/units.h"
#include "lib/explain/named_args.h"
#include "lib/explain/profile_sums.h"
#include "lib/model/heap_profile.h"
#include "lib/model/pause.h"
#include "lib/model/stack.h"
#include "lib/model/weight.h"

/* What a heap profile covers if the one before it is not at hand. */
#define MAX_HEAP_PERIOD_NS NS_PER_MINUTE

/* Returns whether it has only functions of the runtime. */
static bool read_stack(struct activity_reader *reader, struct str stack, struct activity_item *item)
{
	enum frame_rank best = FRAME_RUNTIME;
	bool is_native = true;
	uint32_t frame;

	EACH_FRAME(frame, stack) {
		struct ranked_frame ranked = frame_ranks_get(&reader->ranks, frame);

		item->is_gc |= ranked.rank == FRAME_GC;
		is_native &= ranked.rank < FRAME_DEPENDENCY;
		if (ranked.rank >= best) {
			if (!ranked.is_constructor || ranked.rank > best || !item->allocator)
				item->allocator = ranked.function;
			best = ranked.rank;
			item->frame = ranked.function;
		}
	}
	return is_native;
}

static void read_sample(struct activity_reader *reader, const struct event *sample,
			struct activity_item *item)
{
	const struct activity_buffer *buffer = &reader->activity->buffers[ACTIVITY_SAMPLE];
	const struct span_context *span = span_context_of(sample);
	char digits[TRACE_ID_DIGITS];

	item->allocator_ns = item->start_ns;
	/* The collector's samples have no stack, or only its own functions. */
	if (read_stack(reader, event_stack(sample), item)) {
		bool follows =
			buffer->thread == sample->thread && buffer->last.end_ns >= item->start_ns;

		item->allocator = follows ? buffer->last.allocator : 0;
		item->allocator_ns = buffer->last.allocator_ns;
	}
	item->owner = span ? OWNER_SPAN : sample_names_no_span(sample) ? OWNER_NONE : OWNER_UNKNOWN;
	if (!span)
		return;
	item->trace_id = span->trace_id;
	item->span_id = span->span_id;
	if (span->flags & SPAN_TRACE_FORM_FLAGS)
		item->trace_name =
			catalog_add_own_text(reader->ranks.catalog, trace_id_text(sample, digits));
}

static void read_hold(struct activity_reader *reader, const struct event *hold,
		      struct activity_item *item)
{
	struct catalog *catalog = reader->ranks.catalog;
	struct trace_id id;
	bool has_trace = trace_id_parse(arg_named(catalog, hold, "by_trace").text, &id);
	struct frame frame = { .name = text_of_arg(catalog, hold, "function"),
			       .file = text_of_arg(catalog, hold, "file"),
			       .line = (uint32_t)arg_named(catalog, hold, "line").integer };

	item->owner = has_trace ? OWNER_SPAN : OWNER_NONE;
	item->trace_id = has_trace ? id : (struct trace_id){ 0 };
	span_id_parse(arg_named(catalog, hold, "by_span").text, &item->span_id);
	item->request = text_of_arg(catalog, hold, "by");
	if (!frame.name)
		return;

	struct ranked_frame ranked =
		frame_ranks_get(&reader->ranks, catalog_add_frame(catalog, frame));

	item->allocator = item->frame = ranked.rank >= FRAME_RUNTIME ? ranked.function : 0;
}

/* ACTIVITY_KIND_COUNT for any other event. */
static enum activity_kind kind_of(const struct catalog *catalog, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE &&
	    heap_thread_of_sample(catalog, event).kind == HEAP_ALLOCATED)
		return ACTIVITY_ALLOCATIONS;
	if (event->kind == EVENT_SAMPLE)
		return weight_of_sample(event, &(struct weight){ 0 }) ? ACTIVITY_KIND_COUNT
								      : ACTIVITY_SAMPLE;
	if (event->kind != EVENT_SLICE || event_is_async(event) || event_is_in_trace(event))
		return ACTIVITY_KIND_COUNT;

	struct str name = catalog_text(catalog, event->name);

	if (event_is_pause(catalog, event))
		return str_is(name, PAUSE_LOOP_NAME) ? ACTIVITY_HOLD : ACTIVITY_GC;
	/* V8's own trace events. */
	return str_is(name, "MinorGC") || str_is(name, "MajorGC") ? ACTIVITY_GC
								  : ACTIVITY_KIND_COUNT;
}

static void end_profile(struct activity_reader *reader)
{
	if (!reader->heap_thread)
		return;
	activity_append(reader->activity, ACTIVITY_ALLOCATIONS, reader->allocating_thread,
			&reader->profile);
	map_free(&reader->bytes_of_allocator);
}

static void add_allocation(struct activity_reader *reader, const struct event *sample)
{
	struct activity_item *profile = &reader->profile, item = { 0 };
	bool goes_on = reader->heap_thread == sample->thread;

	if (!goes_on || sample->ts_ns != profile->end_ns) {
		int64_t start_ns = goes_on ? profile->end_ns : sample->ts_ns - MAX_HEAP_PERIOD_NS;

		end_profile(reader);
		reader->heap_thread = sample->thread;
		reader->allocating_thread = catalog_add_thread(
			reader->ranks.catalog,
			(struct identity){
				.owner = catalog_process_of(reader->ranks.catalog, sample->thread),
				.number =
					heap_thread_of_sample(reader->ranks.catalog, sample).tid });
		*profile = (struct activity_item){ .start_ns = start_ns, .end_ns = sample->ts_ns };
	}
	read_stack(reader, event_stack(sample), &item);

	uint64_t bytes =
		map_get(&reader->bytes_of_allocator, item.allocator) + heap_sample_bytes(sample);

	profile->all_bytes += heap_sample_bytes(sample);
	if (!item.allocator || !bytes)
		return;
	map_set(&reader->bytes_of_allocator, item.allocator, bytes);
	if (bytes > profile->bytes) {
		profile->bytes = bytes;
		profile->allocator = item.allocator;
	}
}

static void add_item(struct activity_reader *reader, enum activity_kind kind,
		     const struct event *event)
{
	struct activity *activity = reader->activity;
	const struct activity_buffer *buffer = &activity->buffers[kind];
	struct activity_item item = { .start_ns = event->ts_ns, .end_ns = event_end_ns(event) };
	bool goes_on = buffer->thread == event->thread;

	/* Lookups need items that do not overlap. */
	if (goes_on)
		item.start_ns = MAX(item.start_ns, buffer->last.end_ns);
	if (item.start_ns >= item.end_ns)
		return;
	if (kind == ACTIVITY_SAMPLE)
		read_sample(reader, event, &item);
	else if (kind == ACTIVITY_HOLD)
		read_hold(reader, event, &item);
	if (item.owner == OWNER_SPAN && (!goes_on || item.span_id != buffer->last.span_id))
		spilled_map_set(&activity->thread_of_span, span_key(item.trace_id, item.span_id),
				event->thread);

	struct thread_activity *thread = goes_on ? &activity->threads[event->thread]
						 : activity_add_thread(activity, event->thread);

	thread->names_owners |= kind == ACTIVITY_SAMPLE && item.owner != OWNER_UNKNOWN;
	thread->reports_waits |= kind == ACTIVITY_HOLD;
	activity_append(activity, kind, event->thread, &item);
}

bool activity_reader_take(struct activity_reader *reader, const struct event *event)
{
	enum activity_kind kind = kind_of(reader->ranks.catalog, event);
	struct activity_item row = { 0 };

	if (kind == ACTIVITY_KIND_COUNT)
		return false;
	if (event->kind == EVENT_SAMPLE && sample_is_profile_row(event)) {
		read_sample(reader, event, &row);
		profile_sums_add(&reader->activity->sums, reader->ranks.catalog, event, row.frame);
	} else if (kind == ACTIVITY_ALLOCATIONS) {
		add_allocation(reader, event);
	} else {
		add_item(reader, kind, event);
	}
	return true;
}

void activity_reader_finish(struct activity_reader *reader)
{
	end_profile(reader);
	activity_close(reader->activity);
	free(reader->ranks.frames);
}
