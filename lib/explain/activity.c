#include "lib/explain/activity.h"

#include <ctype.h>

#include "lib/base/alloc.h"
#include "lib/base/percent.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/explain/named_args.h"
#include "lib/explain/profile_sums.h"
#include "lib/model/heap_profile.h"
#include "lib/model/pause.h"
#include "lib/model/stack.h"
#include "lib/model/weight.h"

#define BLOCK_BYTES (256 * sizeof(struct activity_item))
#define SPAN_MAP_BYTES (2 * MiB)
/* What a heap profile covers if the one before it is not at hand. */
#define MAX_HEAP_PERIOD_NS NS_PER_MINUTE

/* How well a frame answers "which function?". 0 stands for one that is not ranked yet. */
enum frame_rank {
	FRAME_GC = 1,
	FRAME_PLACEHOLDER, /* such as "(program)" */
	FRAME_RUNTIME,
	FRAME_DEPENDENCY,
	FRAME_APPLICATION,
};

static bool contains(struct str text, const char *part)
{
	return memmem(text.data, text.len, part, strlen(part));
}

/* Only the packages of Go's own library lie directly under src. */
static bool is_of_go_library(struct str name, struct str file)
{
	if (!str_ends_with(file, ".go") && !str_ends_with(file, ".s"))
		return false;

	struct str package = str_take_until(&name, '.');
	char *dir = must_format("/src/%.*s/", STR_ARG(package));
	bool is_in_dir = contains(file, dir) || str_starts_with(file, dir + strlen("/src/"));

	free(dir);
	return str_is(package, "runtime") || (is_in_dir && !str_is(package, "main"));
}

static enum frame_rank rank_frame(const struct catalog *catalog, struct frame frame)
{
	struct str name = catalog_text(catalog, frame.name),
		   file = catalog_text(catalog, frame.file);

	if (!file.len && str_is(name, "(garbage collector)"))
		return FRAME_GC;
	if (!file.len && str_starts_with(name, "(") && str_ends_with(name, ")"))
		return FRAME_PLACEHOLDER;
	if (!file.len || !frame.line || str_starts_with(file, "node:") ||
	    str_starts_with(file, "wasm:") || contains(file, "/traced-client/") ||
	    contains(file, "/clients/node/lib/"))
		return FRAME_RUNTIME;
	if (is_of_go_library(name, file))
		return FRAME_RUNTIME;
	return contains(file, "node_modules/") || contains(file, "/pkg/mod/") ? FRAME_DEPENDENCY
									      : FRAME_APPLICATION;
}

/* V8 names a module by its URL, and a hold names it by its path and gives no column. */
static uint32_t add_function(struct catalog *catalog, struct frame frame)
{
	struct str url = catalog_text(catalog, frame.file);
	struct buffer path = { 0 };

	if (str_starts_with(url, "file:///")) {
		for (url = str_after(url, strlen("file://")); url.len;)
			buffer_append(&path, &(unsigned char){ percent_take_byte(&url) }, 1);
		if (utf8_is_valid(buffer_str(&path)))
			frame.file = catalog_add_own_text(catalog, buffer_str(&path));
	}
	buffer_free(&path);
	frame.column = 0;
	return catalog_add_frame(catalog, frame);
}

static struct ranked_frame look_up(struct activity *activity, uint32_t number)
{
	ARRAY_RESERVE(activity->frames, activity->frame_capacity, number + 1ul);
	if (!activity->frames[number].rank) {
		struct frame frame = catalog_frame(activity->catalog, number);
		struct str name = catalog_text(activity->catalog, frame.name);

		activity->frames[number].is_constructor = name.len &&
							  isupper((unsigned char)*name.data) &&
							  !memchr(name.data, '.', name.len);
		activity->frames[number].rank = rank_frame(activity->catalog, frame);
		activity->frames[number].function = add_function(activity->catalog, frame);
	}
	return activity->frames[number];
}

/* Returns whether it has only functions of the runtime. */
static bool read_stack(struct activity *activity, struct str stack, struct activity_item *item)
{
	enum frame_rank best = FRAME_RUNTIME;
	bool is_native = true;
	uint32_t frame;

	EACH_FRAME(frame, stack) {
		struct ranked_frame ranked = look_up(activity, frame);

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

static void read_sample(struct activity *activity, const struct event *sample,
			struct activity_item *item)
{
	const struct activity_buffer *buffer = &activity->buffers[ACTIVITY_SAMPLE];
	const struct span_context *span = span_context_of(sample);
	char digits[TRACE_ID_DIGITS];

	item->allocator_ns = item->start_ns;
	/* The collector's samples have no stack, or only its own functions. */
	if (read_stack(activity, event_stack(sample), item)) {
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
			catalog_add_own_text(activity->catalog, trace_id_text(sample, digits));
}

static void read_hold(struct catalog *catalog, const struct event *hold, struct activity_item *item)
{
	struct str trace = arg_named(catalog, hold, "by_trace").text;
	uint64_t high = 0, low = 0;
	bool has_trace = trace.len == TRACE_ID_DIGITS &&
			 span_id_parse((struct str){ trace.data, SPAN_ID_DIGITS }, &high) &&
			 span_id_parse(str_after(trace, SPAN_ID_DIGITS), &low);
	struct frame frame = { .name = text_of_arg(catalog, hold, "function"),
			       .file = text_of_arg(catalog, hold, "file"),
			       .line = (uint32_t)arg_named(catalog, hold, "line").integer };

	item->owner = has_trace ? OWNER_SPAN : OWNER_NONE;
	item->trace_id = (struct trace_id){ { high, low } };
	span_id_parse(arg_named(catalog, hold, "by_span").text, &item->span_id);
	item->request = text_of_arg(catalog, hold, "by");
	item->allocator = item->frame = frame.name && rank_frame(catalog, frame) >= FRAME_RUNTIME
						? add_function(catalog, frame)
						: 0;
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

bool event_is_activity(const struct catalog *catalog, const struct event *event)
{
	return kind_of(catalog, event) != ACTIVITY_KIND_COUNT;
}

static struct thread_activity *add_thread(struct activity *activity, uint32_t thread)
{
	uint32_t process = catalog_process_of(activity->catalog, thread);

	ARRAY_RESERVE(activity->threads, activity->thread_capacity, thread + 1ul);
	/* The main thread has its process's number. */
	if (!map_add(&activity->thread_of_process, process, thread) &&
	    catalog_thread(activity->catalog, thread).number ==
		    catalog_process(activity->catalog, process).number)
		map_set(&activity->thread_of_process, process, thread);
	return &activity->threads[thread];
}

static void end_block(struct activity *activity, enum activity_kind kind)
{
	struct activity_buffer *buffer = &activity->buffers[kind];

	if (!buffer->items.len)
		return;

	struct activity_series *series = &activity->threads[buffer->thread].series[kind];

	ARRAY_RESERVE(series->blocks, series->capacity, series->count + 1);
	series->blocks[series->count++] =
		(struct activity_block){ buffer->last.end_ns, spill_offset(&activity->spill),
					 buffer->items.len / sizeof(buffer->last) };
	buffer_append_str(&activity->spill.recent, buffer_str(&buffer->items));
	spill_flush_if_full(&activity->spill);
	buffer->items.len = 0;
}

static void append_item(struct activity *activity, enum activity_kind kind, uint32_t thread,
			const struct activity_item *item)
{
	struct activity_buffer *buffer = &activity->buffers[kind];

	if (buffer->thread != thread || buffer->items.len == BLOCK_BYTES)
		end_block(activity, kind);
	buffer->thread = thread;
	buffer->last = *item;
	buffer_append(&buffer->items, item, sizeof(*item));
}

static void end_profile(struct activity *activity)
{
	if (!activity->heap_thread)
		return;

	uint32_t thread = activity->allocating_thread;

	ARRAY_RESERVE(activity->threads, activity->thread_capacity, thread + 1ul);
	append_item(activity, ACTIVITY_ALLOCATIONS, thread, &activity->profile);
	map_free(&activity->bytes_of_allocator);
}

static void add_allocation(struct activity *activity, const struct event *sample)
{
	struct activity_item *profile = &activity->profile, item = { 0 };
	bool goes_on = activity->heap_thread == sample->thread;

	if (!goes_on || sample->ts_ns != profile->end_ns) {
		int64_t start_ns = goes_on ? profile->end_ns : sample->ts_ns - MAX_HEAP_PERIOD_NS;

		end_profile(activity);
		activity->heap_thread = sample->thread;
		activity->allocating_thread = catalog_add_thread(
			activity->catalog,
			(struct identity){
				.owner = catalog_process_of(activity->catalog, sample->thread),
				.number = heap_thread_of_sample(activity->catalog, sample).tid });
		*profile = (struct activity_item){ .start_ns = start_ns, .end_ns = sample->ts_ns };
	}
	read_stack(activity, event_stack(sample), &item);

	uint64_t bytes =
		map_get(&activity->bytes_of_allocator, item.allocator) + heap_sample_bytes(sample);

	profile->all_bytes += heap_sample_bytes(sample);
	if (!item.allocator || !bytes)
		return;
	map_set(&activity->bytes_of_allocator, item.allocator, bytes);
	if (bytes > profile->bytes) {
		profile->bytes = bytes;
		profile->allocator = item.allocator;
	}
}

void activity_add(struct activity *activity, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE && sample_is_profile_row(event)) {
		struct activity_item row = { 0 };

		read_sample(activity, event, &row);
		profile_sums_add(&activity->sums, activity->catalog, event, row.frame);
		return;
	}

	enum activity_kind kind = kind_of(activity->catalog, event);

	if (kind == ACTIVITY_ALLOCATIONS) {
		add_allocation(activity, event);
		return;
	}

	struct activity_buffer *buffer = &activity->buffers[kind];
	struct activity_item item = { .start_ns = event->ts_ns, .end_ns = event_end_ns(event) };
	bool goes_on = buffer->thread == event->thread;

	/* Lookups need items that do not overlap. */
	if (goes_on)
		item.start_ns = MAX(item.start_ns, buffer->last.end_ns);
	if (item.start_ns >= item.end_ns)
		return;
	if (kind == ACTIVITY_SAMPLE)
		read_sample(activity, event, &item);
	else if (kind == ACTIVITY_HOLD)
		read_hold(activity->catalog, event, &item);
	if (item.owner == OWNER_SPAN && (!goes_on || item.span_id != buffer->last.span_id))
		spilled_map_set(&activity->thread_of_span, span_key(item.trace_id, item.span_id),
				event->thread);

	struct thread_activity *thread =
		goes_on ? &activity->threads[event->thread] : add_thread(activity, event->thread);

	thread->names_owners |= kind == ACTIVITY_SAMPLE && item.owner != OWNER_UNKNOWN;
	thread->reports_waits |= kind == ACTIVITY_HOLD;
	append_item(activity, kind, event->thread, &item);
}

void activity_note_wait(struct activity *activity, uint32_t thread)
{
	if (!activity_of_thread(activity, thread)->reports_waits)
		add_thread(activity, thread)->reports_waits = true;
}

void activity_init(struct activity *activity, struct catalog *catalog, const char *scratch_dir)
{
	*activity = (struct activity){
		.catalog = catalog,
		.thread_of_span = { .memory_bytes = SPAN_MAP_BYTES, .scratch_dir = scratch_dir },
		.sums = { .memory_bytes = SPAN_MAP_BYTES, .scratch_dir = scratch_dir },
		.spill.scratch_dir = scratch_dir
	};
}

void activity_close(struct activity *activity)
{
	end_profile(activity);
	for (enum activity_kind kind = 0; kind < ACTIVITY_KIND_COUNT; kind++)
		end_block(activity, kind);
}

const struct thread_activity *activity_of_thread(const struct activity *activity, uint32_t thread)
{
	static const struct thread_activity none;

	return thread < activity->thread_capacity ? &activity->threads[thread] : &none;
}

uint32_t activity_thread_of_span(struct activity *activity, struct trace_id trace_id,
				 uint64_t span_id)
{
	return (uint32_t)spilled_map_get(&activity->thread_of_span, span_key(trace_id, span_id));
}

uint32_t activity_thread_near(const struct activity *activity, uint32_t thread)
{
	const struct thread_activity *own = activity_of_thread(activity, thread);
	uint32_t other = (uint32_t)map_get(&activity->thread_of_process,
					   catalog_process_of(activity->catalog, thread));

	return own->reports_waits || own->series[ACTIVITY_SAMPLE].count || !other ? thread : other;
}

/* The index of the first of `count` records whose end, at `ends`, is after `ns`. */
static size_t first_ending_after(const void *ends, size_t record_bytes, size_t count, int64_t ns)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = (low + count) / 2;

		if ((int64_t)load_u64((const char *)ends + middle * record_bytes) > ns)
			count = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool activity_find(struct activity *activity, uint32_t thread, enum activity_kind kind,
		   int64_t from_ns, int64_t to_ns, struct activity_item *item)
{
	const struct activity_series *series = &activity_of_thread(activity, thread)->series[kind];
	struct activity_buffer *buffer = &activity->buffers[kind];

	if (from_ns >= to_ns || !series->count ||
	    series->blocks[series->count - 1].end_ns <= from_ns)
		return false;

	const struct activity_block *block =
		series->blocks +
		first_ending_after(&series->blocks->end_ns, sizeof(*block), series->count, from_ns);

	if (buffer->offset != block->offset && !activity->error) {
		buffer->offset = block->offset;
		buffer->items.len = 0;
		activity->error = spill_copy(&activity->spill, block->offset,
					     block->count * sizeof(*item), &buffer->items);
	}
	if (activity->error)
		return false;

	const struct activity_item *items = (const struct activity_item *)buffer->items.data;

	*item = items[first_ending_after(&items->end_ns, sizeof(*item), block->count, from_ns)];
	return item->start_ns < to_ns;
}

int activity_free(struct activity *activity)
{
	int spill_err = spill_replay(&activity->spill, NULL, NULL),
	    map_err = spilled_map_free(&activity->thread_of_span),
	    sums_err = spilled_map_free(&activity->sums);

	for (enum activity_kind kind = 0; kind < ACTIVITY_KIND_COUNT; kind++) {
		for (size_t thread = 0; thread < activity->thread_capacity; thread++)
			free(activity->threads[thread].series[kind].blocks);
		buffer_free(&activity->buffers[kind].items);
	}
	free(activity->threads);
	free(activity->frames);
	map_free(&activity->thread_of_process);
	return activity->error ? activity->error
	       : spill_err     ? spill_err
	       : map_err       ? map_err
			       : sums_err;
}
