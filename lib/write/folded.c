/* Writes folded stacks: the samples, or the self times of slices if there are none.
 *
 * Lines of one stack add up, so the sums are written out whenever they fill their memory. */
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/json/quote.h"
#include "lib/model/stack.h"
#include "lib/write/call_sums.h"
#include "lib/write/format.h"

#define MAX_SUMS_BYTES (2 * MiB)

struct folded {
	struct writer writer;
	struct outlet *outlet;
	const struct roster *roster;
	bool has_samples, names_threads, takes_lane;
	uint32_t thread;
	struct buffer root;

	struct interner stacks; /* of frames, or of the names of slices */
	int64_t *weights_ns;
	size_t capacity;

	struct buffer open;
	size_t depth;
	struct {
		size_t stack_bytes;
		int64_t self_ns;
	} slices[LANE_MAX_DEPTH + 1];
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

static void write_line(struct folded *folded, struct str stack, int64_t count)
{
	const struct catalog *catalog = folded->roster->catalog;
	struct buffer *out = &folded->outlet->buffer;

	buffer_append_str(out, buffer_str(&folded->root));
	for (const char *at = stack.data; at < str_end(stack);) {
		uint32_t id = (uint32_t)take_varint(&at),
			 name = folded->has_samples ? catalog_frame(catalog, id).name : id;

		append_name(out, name                  ? catalog_text(catalog, name)
				 : folded->has_samples ? STR(UNNAMED_FUNCTION)
						       : STR(UNNAMED_SLICE));
		buffer_append(out, at < str_end(stack) ? ";" : " ", 1);
	}
	json_append_scaled(out, count, 0);
	buffer_append_str(out, STR("\n"));
	outlet_drain(folded->outlet);
}

/* speedscope skips a count with a fraction; what rounding takes from one line goes to the next. */
static void write_sums(struct folded *folded)
{
	int64_t owed_ns = NS_PER_WEIGHT / 2;

	for (uint32_t i = 0; i < folded->stacks.count; i++) {
		owed_ns = saturating_sum(owed_ns, folded->weights_ns[i]);
		if (owed_ns >= NS_PER_WEIGHT)
			write_line(folded, interner_text(&folded->stacks, i),
				   owed_ns / NS_PER_WEIGHT);
		owed_ns %= NS_PER_WEIGHT;
		folded->weights_ns[i] = 0;
	}
	interner_free(&folded->stacks);
}

static void add(struct folded *folded, struct str stack, int64_t weight_ns)
{
	uint32_t id = intern_text(&folded->stacks, stack);

	ARRAY_RESERVE(folded->weights_ns, folded->capacity, id + 1ul);
	folded->weights_ns[id] = saturating_sum(folded->weights_ns[id], weight_ns);
	if (interner_memory_bytes(&folded->stacks) > MAX_SUMS_BYTES)
		write_sums(folded);
}

static void name_root(struct folded *folded)
{
	struct buffer name = { 0 };

	roster_append_thread_title(folded->roster, folded->thread, &name);
	folded->root.len = 0;
	append_name(&folded->root, buffer_str(&name));
	buffer_append_str(&folded->root, STR(";"));
	buffer_free(&name);
}

/* Async slices mostly wait, and a deeper lane's time is already in its parents'. */
static void begin_lane(struct writer *writer, const struct lane *lane)
{
	struct folded *folded = folded_of(writer);

	folded->takes_lane = folded->has_samples
				     ? lane->kind == LANE_SAMPLES
				     : lane->kind == LANE_THREAD || lane->kind == LANE_OVERLAP;
	folded->thread = lane->thread;
	if (folded->takes_lane && folded->names_threads)
		name_root(folded);
}

static void open_slice(struct writer *writer, const struct event *slice)
{
	struct folded *folded = folded_of(writer);

	if (!folded->takes_lane)
		return;
	if (folded->depth)
		folded->slices[folded->depth - 1].self_ns -= slice->dur_ns;
	folded->slices[folded->depth].stack_bytes = folded->open.len;
	folded->slices[folded->depth++].self_ns = slice->dur_ns;
	stack_push(&folded->open, slice->name);
}

static void close_slice(struct writer *writer, int64_t end_ns)
{
	struct folded *folded = folded_of(writer);

	(void)end_ns;
	if (!folded->takes_lane)
		return;
	if (folded->slices[--folded->depth].self_ns > 0)
		add(folded, buffer_str(&folded->open), folded->slices[folded->depth].self_ns);
	folded->open.len = folded->slices[folded->depth].stack_bytes;
}

static void write_point(struct writer *writer, const struct event *event)
{
	struct folded *folded = folded_of(writer);

	if (event->kind == EVENT_SAMPLE && folded->takes_lane)
		add(folded, event_stack(event),
		    folded->roster->threads[event->thread].unit == UNIT_TICKS ? NS_PER_WEIGHT
									      : event->dur_ns);
}

static void end_lane(struct writer *writer)
{
	write_sums(folded_of(writer));
}

static void finish(struct writer *writer)
{
	struct folded *folded = folded_of(writer);

	buffer_free(&folded->root);
	buffer_free(&folded->open);
	free(folded->weights_ns);
	free(folded);
}

struct writer *folded_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.begin_lane = begin_lane,
		.open = open_slice,
		.close = close_slice,
		.point = write_point,
		.end_lane = end_lane,
		.finish = finish,
	};
	struct folded *folded = must_alloc(sizeof(*folded));

	folded->writer.ops = &ops;
	folded->outlet = context.outlet;
	folded->roster = context.roster;
	folded->has_samples = roster_threads_with(context.roster, 1 << EVENT_SAMPLE);
	folded->names_threads =
		roster_threads_with(context.roster,
				    folded->has_samples ? 1 << EVENT_SAMPLE
							: 1 << EVENT_SLICE | 1 << EVENT_BEGIN) > 1;
	return &folded->writer;
}
