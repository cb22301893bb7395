#include "lib/explain/activity.h"

#include "lib/base/alloc.h"
#include "lib/explain/profile_sums.h"

/* Traces are explained in no order of time, so most lookups copy a block. */
#define BLOCK_BYTES (32 * sizeof(struct activity_item))
#define SPAN_MAP_BYTES (2 * MiB)

struct thread_activity *activity_add_thread(struct activity *activity, uint32_t thread)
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

void activity_append(struct activity *activity, enum activity_kind kind, uint32_t thread,
		     const struct activity_item *item)
{
	struct activity_buffer *buffer = &activity->buffers[kind];

	ARRAY_RESERVE(activity->threads, activity->thread_capacity, thread + 1ul);
	if (buffer->thread != thread || buffer->items.len == BLOCK_BYTES)
		end_block(activity, kind);
	buffer->thread = thread;
	buffer->last = *item;
	buffer_append(&buffer->items, item, sizeof(*item));
}

void activity_note_wait(struct activity *activity, uint32_t thread)
{
	if (!activity_of_thread(activity, thread)->reports_waits)
		activity_add_thread(activity, thread)->reports_waits = true;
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
	map_free(&activity->thread_of_process);
	return activity->error ? activity->error
	       : spill_err     ? spill_err
	       : map_err       ? map_err
			       : sums_err;
}
