/* Writes folded stacks: the samples, or the self times of slices and spans if there are none.
 *
 * Readers add up lines with the same stack, so the sums are flushed whenever they reach their
 * memory limit. */
#include <math.h>

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/base/units.h"
#include "lib/json/quote.h"
#include "lib/model/folded_remark.h"
#include "lib/model/heap_profile.h"
#include "lib/model/stack.h"
#include "lib/write/call_sums.h"
#include "lib/write/heap_sums.h"
#include "lib/write/self_times.h"

#define MAX_SUMS_BYTES (2 * MiB)
/* Ticks are counted rather than timed, unless that would misattribute more than this share of the
 * time. */
#define MAX_MISCOUNTED_SHARE 0.25

/* For anything other than a tick, both fields hold its weight. */
struct sum {
	int64_t counted_ns, timed_ns;
};

struct folded {
	struct writer writer;
	struct out_stream *out_stream;
	const struct track_table *track_table;
	bool has_samples, names_threads, takes_lane, has_other_than_bytes;
	uint32_t root_thread;
	struct buffer root;

	struct services services;

	struct interner stacks; /* a thread, or 0 for spans; then frames or names */
	struct sum *sums;
	size_t capacity;
	struct buffer key;
	struct sum *leaves; /* of ticks, by frame */
	size_t leaf_capacity;
	bool has_written, weighs_ticks;

	struct self_times self_times;
};

static struct folded *folded_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct folded, writer);
}

/* The format has no escapes. */
static void append_name(struct buffer *out, struct str name)
{
	char *copy = buffer_append(out, name.data, name.len);

	for (size_t i = 0; i < name.len; i++)
		if (unlikely(copy[i] == ';' || (unsigned char)copy[i] < ' '))
			copy[i] = copy[i] == ';' ? ',' : ' ';
}

static void name_root(struct folded *folded, uint32_t thread)
{
	struct buffer name = { 0 };

	track_table_append_thread_title(folded->track_table, thread, &name);
	folded->root_thread = thread;
	folded->root.len = 0;
	append_name(&folded->root, buffer_str(&name));
	buffer_append_str(&folded->root, STR(";"));
	buffer_free(&name);
}

static struct str name_of(const struct folded *folded, uint32_t id)
{
	const struct catalog *catalog = folded->track_table->catalog;

	if (!folded->has_samples)
		return self_times_frame_name(&folded->services, id);

	uint32_t name = catalog_frame(catalog, id).name;

	return name ? catalog_text(catalog, name) : STR(UNNAMED_FUNCTION);
}

static uint32_t leaf_of(struct str stack)
{
	uint32_t leaf = 0;

	for (const char *at = stack.data; at < str_end(stack);)
		leaf = (uint32_t)take_varint(&at);
	return leaf;
}

static void write_line(struct folded *folded, struct str key, int64_t count, bool pads_count)
{
	struct buffer *out = &folded->out_stream->buffer;
	const char *at = key.data;
	uint32_t thread = (uint32_t)take_varint(&at);
	size_t start = out->len;

	if (folded->names_threads && thread && thread != folded->root_thread)
		name_root(folded, thread);
	if (thread)
		buffer_append_str(out, buffer_str(&folded->root));
	while (at < str_end(key)) {
		append_name(out, name_of(folded, (uint32_t)take_varint(&at)));
		buffer_append(out, ";", at < str_end(key));
	}
	/* A leading 0 tells our reader that everything before the count is a stack. */
	pads_count |= folded_is_remark(str_after(buffer_str(out), start), true);
	buffer_append_str(out, pads_count ? STR(" 0") : STR(" "));
	json_append_scaled(out, count, 0);
	buffer_append_str(out, STR("\n"));
	out_stream_flush_if_full(folded->out_stream);
}

/* True for a profile whose samples have very different durations. An idle tick has no duration. */
static bool counting_misleads(const struct folded *folded)
{
	const struct sum *end = folded->leaves + folded->leaf_capacity;
	double counted = 0, timed = 0, difference = 0;

	for (const struct sum *leaf = folded->leaves; leaf < end; leaf++) {
		counted += (double)leaf->counted_ns;
		timed += (double)leaf->timed_ns;
	}
	for (const struct sum *leaf = folded->leaves; timed > 0 && leaf < end; leaf++)
		difference +=
			fabs((double)leaf->counted_ns / counted - (double)leaf->timed_ns / timed);
	return difference / 2 > MAX_MISCOUNTED_SHARE;
}

static int64_t weight_ns_of(const struct folded *folded, uint32_t line)
{
	return folded->weighs_ticks ? folded->sums[line].timed_ns : folded->sums[line].counted_ns;
}

/* If every line ends in a name such as "step 1", the file looks like a differential one with two
 * counts. */
static bool looks_differential(const struct folded *folded)
{
	for (uint32_t i = 0; i < folded->stacks.count; i++) {
		if (weight_ns_of(folded, i) < NS_PER_WEIGHT)
			continue;

		struct str key = interner_text(&folded->stacks, i);
		const char *stack = key.data;

		take_varint(&stack); /* the thread */

		struct str name = name_of(folded, leaf_of(str_between(stack, str_end(key))));
		size_t len = name.len;

		while (len && (is_digit(name.data[len - 1]) || name.data[len - 1] == '.'))
			len--;
		if (!len || len == name.len || (unsigned char)name.data[len - 1] > ' ')
			return false;
	}
	return true;
}

/* speedscope skips fractional counts, so each line's rounding error is carried to the next. */
static void write_sums(struct folded *folded)
{
	int64_t owed_ns = NS_PER_WEIGHT / 2;

	if (!folded->has_written)
		folded->weighs_ticks = folded->leaves && counting_misleads(folded);

	bool pads_count = !folded->has_written && looks_differential(folded);

	folded->has_written = true;
	for (uint32_t i = 0; i < folded->stacks.count; i++) {
		owed_ns = saturating_sum(owed_ns, weight_ns_of(folded, i));
		if (owed_ns >= NS_PER_WEIGHT) {
			write_line(folded, interner_text(&folded->stacks, i),
				   owed_ns / NS_PER_WEIGHT, pads_count);
			pads_count = false;
		}
		owed_ns %= NS_PER_WEIGHT;
		folded->sums[i] = (struct sum){ 0 };
	}
	interner_free(&folded->stacks);
}

static void add_to(struct sum *sum, struct sum more)
{
	sum->counted_ns = saturating_sum(sum->counted_ns, more.counted_ns);
	sum->timed_ns = saturating_sum(sum->timed_ns, more.timed_ns);
}

static void add(struct folded *folded, uint32_t thread, struct str stack, struct sum weight)
{
	folded->key.len = 0;
	stack_push(&folded->key, thread);
	buffer_append_str(&folded->key, stack);

	uint32_t id = intern_text(&folded->stacks, buffer_str(&folded->key));

	ARRAY_RESERVE(folded->sums, folded->capacity, id + 1ul);
	add_to(&folded->sums[id], weight);
	if (interner_memory_bytes(&folded->stacks) > MAX_SUMS_BYTES)
		write_sums(folded);
}

static void add_self_time(struct self_times *times, uint32_t thread, struct str stack, int64_t ns)
{
	add(CONTAINER_OF(times, struct folded, self_times), thread, stack, (struct sum){ ns, ns });
}

static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct folded *folded = folded_of(writer);

	if (!folded->has_samples)
		self_times_begin_lane(&folded->self_times, lane);
	folded->takes_lane = lane->kind == LANE_SAMPLES;
	/* Readers add up all lines, so bytes do not go beside times or counts. */
	if (lane->kind == LANE_SAMPLES &&
	    folded->track_table->threads[lane->thread].unit == UNIT_BYTES &&
	    !heap_thread_of(folded->track_table, lane->thread).kind)
		folded->takes_lane &= !folded->has_other_than_bytes;
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	self_times_open(&folded_of(writer)->self_times, slice);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	(void)end_ns;
	self_times_close(&folded_of(writer)->self_times);
}

static void write_point(struct writer *writer, const struct event *event)
{
	struct folded *folded = folded_of(writer);

	if (event->kind != EVENT_SAMPLE || !folded->takes_lane)
		return;

	bool is_tick = folded->track_table->threads[event->thread].unit == UNIT_TICKS;
	struct sum weight = { is_tick ? NS_PER_WEIGHT : sample_amount(event), event->dur_ns };

	if (is_tick && event->dur_ns && !folded->has_written) {
		uint32_t leaf = leaf_of(event_stack(event));

		ARRAY_RESERVE(folded->leaves, folded->leaf_capacity, leaf + 1ul);
		add_to(&folded->leaves[leaf], weight);
	}
	add(folded, event->thread, event_stack(event), weight);
}

static void add_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct folded *folded = folded_of(writer);

	(void)rank;
	if (!folded->has_samples)
		self_times_add_trace(&folded->self_times, &folded->services, tree);
}

static void finish(struct writer *writer)
{
	struct folded *folded = folded_of(writer);

	write_sums(folded);
	buffer_free(&folded->root);
	buffer_free(&folded->key);
	buffer_free(&folded->self_times.stack);
	services_free(&folded->services);
	free(folded->sums);
	free(folded->leaves);
	free(folded);
}

struct writer *folded_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = write_point,
		.end_lane = writer_ignore_end,
		.trace = add_trace,
		.finish = finish,
	};
	struct folded *folded = must_alloc(sizeof(*folded));

	folded->writer.ops = &ops;
	folded->self_times.add = add_self_time;
	folded->out_stream = context.out_stream;
	folded->track_table = folded->services.track_table = context.track_table;
	folded->has_samples = track_table_threads_with(context.track_table, 1 << EVENT_SAMPLE);
	for (uint32_t i = 1; i < context.track_table->thread_count; i++)
		folded->has_other_than_bytes |=
			context.track_table->threads[i].kinds & 1 << EVENT_SAMPLE &&
			context.track_table->threads[i].unit != UNIT_BYTES;
	folded->names_threads =
		(folded->has_samples
			 ? heap_sums_threads_alone(context.track_table)
			 : track_table_threads_with(context.track_table,
						    1 << EVENT_SLICE | 1 << EVENT_BEGIN)) > 1;
	return heap_sums_wrap(&folded->writer, context, HEAP_ALONE);
}
