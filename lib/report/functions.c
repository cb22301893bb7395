#include "lib/report/functions.h"

#include "lib/base/alloc.h"
#include "lib/base/arithmetic.h"
#include "lib/base/decimal.h"
#include "lib/model/heap_profile.h"
#include "lib/model/stack.h"
#include "lib/protobuf/pprof_fields.h"

struct live_function {
	bool is_listed;
	int64_t previous;
	uint32_t latest_rise; /* the profile's number, from 0 */
	struct heap_trend trend;
};

enum sample_type sample_type_of(const struct track_table *track_table, uint32_t thread)
{
	enum heap_kind heap = heap_thread_of(track_table, thread).kind;
	enum sample_unit unit = track_table->threads[thread].unit;

	if (heap)
		return heap == HEAP_LIVE ? SAMPLES_OF_LIVE_HEAP : SAMPLES_OF_ALLOCATIONS;
	return unit == UNIT_BYTES   ? SAMPLES_OF_BYTES
	       : unit == UNIT_COUNT ? SAMPLES_OF_COUNT
				    : SAMPLES_OF_TIME;
}

static void note_least(struct function_table *table, int64_t amount)
{
	if (amount && (!table->least || amount < table->least))
		table->least = amount;
}

static NOINLINE void charge_bytes(struct function_table *table, const struct catalog *catalog,
				  struct str stack, int64_t amount)
{
	uint32_t number, charged = 0;
	bool has_own_code = false, follows_builtin = false;

	EACH_FRAME(number, stack) {
		struct frame frame = catalog_frame(catalog, number);
		bool is_own_code =
			frame.file && !str_starts_with(catalog_text(catalog, frame.file), "node:");
		/* What a function passes to map() and the like is part of that function. */
		bool is_callback = follows_builtin && !frame.name &&
				   frame.file == catalog_frame(catalog, charged).file;

		if (!has_own_code || (is_own_code && !is_callback))
			charged = number;
		has_own_code |= is_own_code;
		follows_builtin = !frame.file;
	}
	note_least(table, amount);
	table->functions[charged].charged =
		saturating_sum(table->functions[charged].charged, amount);
}

/* A row of a pprof profile is a sum of ticks, and the noise of a share depends on their number. */
static uint64_t ticks_of(const struct catalog *catalog, const struct event *sample)
{
	if (likely(!sample->category))
		return 1;

	struct str rest = catalog_text(catalog, sample->name);
	int64_t period_ns;

	str_take_until(&rest, PPROF_NEXT_PART);
	str_take_until(&rest, PPROF_NEXT_PART);
	return decimal_to_integer(rest, &period_ns) && period_ns > 0
		       ? (uint64_t)MAX(sample->dur_ns / period_ns, 1)
		       : 1;
}

void function_table_add(struct function_table *table, enum sample_type type,
			const struct catalog *catalog, const struct event *sample)
{
	int64_t amount = sample_amount(sample);
	struct function_stats *function = NULL;
	uint32_t frame;
	uint64_t ticks = ticks_of(catalog, sample);

	table->samples++;
	table->ticks += ticks;
	if (type == SAMPLES_OF_COUNT)
		table->grain = (int64_t)common_divisor((uint64_t)amount, (uint64_t)table->grain);
	table->amount = saturating_sum(table->amount, amount);
	EACH_FRAME(frame, event_stack(sample)) {
		ARRAY_RESERVE(table->functions, table->capacity, frame + 1ul);
		function = &table->functions[frame];
		/* A recursive function counts once in a sample. */
		if (function->latest_sample != table->samples)
			function->total = saturating_sum(function->total, amount);
		function->latest_sample = table->samples;
	}
	if (function) {
		function->self = saturating_sum(function->self, amount);
		function->self_samples += ticks;
		if (type >= SAMPLES_OF_BYTES)
			charge_bytes(table, catalog, event_stack(sample), amount);
	}
}

static int by_self(const void *a, const void *b)
{
	const struct function_stats *first = a, *second = b;

	return first->self != second->self ? DESCENDING(first->self, second->self)
					   : DESCENDING(first->total, second->total);
}

void function_table_sort(struct function_table *table)
{
	for (uint32_t frame = 0; frame < table->capacity; frame++) {
		table->functions[frame].frame = frame;
		if (table->functions[frame].total)
			table->functions[table->count++] = table->functions[frame];
	}
	if (table->count)
		qsort(table->functions, table->count, sizeof(*table->functions), by_self);
}

static void add_function(struct function_table *table, uint32_t frame, struct function_stats more)
{
	ARRAY_RESERVE(table->functions, table->capacity, frame + 1ul);

	struct function_stats *sum = &table->functions[frame];

	sum->self_samples += more.self_samples;
	sum->self = saturating_sum(sum->self, more.self);
	sum->charged = saturating_sum(sum->charged, more.charged);
	sum->total = saturating_sum(sum->total, more.total);
	sum->trend.first = saturating_sum(sum->trend.first, more.trend.first);
	sum->trend.holds += more.trend.holds;
	sum->trend.falls += more.trend.falls;
	sum->trend.rose_lately |= more.trend.rose_lately;
	sum->trend.rose_last |= more.trend.rose_last;
}

/* `table` is NULL unless it is the thread's last. */
static void end_profile(struct live_heap *heap, struct function_table *table)
{
	for (size_t at = 0; at < heap->frames.len; at += sizeof(uint32_t)) {
		uint32_t frame = load_u32(heap->frames.data + at);
		struct function_stats *now = &heap->profile.functions[frame];
		struct live_function *past = &heap->history[frame];

		if (!heap->profile_count) {
			past->trend.first = now->charged;
		} else if (now->charged < past->previous) {
			past->trend.falls++;
		} else {
			past->trend.holds += now->charged > 0;
			if (now->charged > past->previous)
				past->latest_rise = heap->profile_count;
		}
		past->previous = now->charged;
		if (table) {
			now->trend = past->trend;
			now->trend.rose_lately = past->latest_rise > heap->profile_count / 2;
			now->trend.rose_last =
				past->latest_rise && past->latest_rise == heap->profile_count;
			add_function(table, frame, *now);
			*past = (struct live_function){ 0 };
		}
		*now = (struct function_stats){ 0 };
	}
	if (table) {
		table->samples += heap->profile.samples;
		table->amount = saturating_sum(table->amount, heap->profile.amount);
		note_least(table, heap->profile.least);
	}
	heap->profile.samples = 0;
	heap->profile.amount = 0;
	heap->profile_count++;
}

void live_heap_add(struct live_heap *heap, const struct catalog *catalog,
		   const struct event *sample)
{
	uint32_t frame;

	if (heap->profile.samples && sample->ts_ns != heap->ts_ns)
		end_profile(heap, NULL);
	heap->ts_ns = sample->ts_ns;
	function_table_add(&heap->profile, SAMPLES_OF_LIVE_HEAP, catalog, sample);
	ARRAY_RESERVE(heap->history, heap->capacity, heap->profile.capacity);
	EACH_FRAME(frame, event_stack(sample)) {
		if (!heap->history[frame].is_listed)
			buffer_append(&heap->frames, &frame, sizeof(frame));
		heap->history[frame].is_listed = true;
	}
}

void live_heap_end_thread(struct live_heap *heap, struct function_table *table)
{
	end_profile(heap, table);
	heap->frames.len = heap->profile_count = 0;
}

void live_heap_free(struct live_heap *heap)
{
	free(heap->profile.functions);
	free(heap->history);
	buffer_free(&heap->frames);
}
