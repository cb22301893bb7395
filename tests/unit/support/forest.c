#include "tests/unit/support/forest.h"

#include "tests/unit/support/test.h"

#define THREADS 3
#define TREE_NS 100000
#define MAX_TREE_DEPTH 8

struct growth {
	struct forest forest;
	struct forest_options options;
	struct buffer *lines;
	size_t line_capacity;
};

/* The caller adds any further fields. */
static struct buffer *begin_line(struct growth *growth, const struct forest_slice *slice,
				 char phase, int64_t ts_ns)
{
	ARRAY_RESERVE(growth->lines, growth->line_capacity, growth->forest.event_count + 1);

	struct buffer *line = &growth->lines[growth->forest.event_count++];

	buffer_format(line, "{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64 "e-3", phase,
		      slice->pid, slice->tid, ts_ns);
	if (slice->async)
		buffer_format(line, ",\"id\":%d", slice->root);
	return line;
}

static void write_start(struct growth *growth, int index)
{
	const struct forest_slice *slice = &growth->forest.slices[index];
	struct buffer *line =
		begin_line(growth, slice, "XBb"[slice->paired + slice->async], slice -> start_ns);

	if (!slice->paired)
		buffer_format(line, ",\"dur\":%" PRId64 "e-3", slice->end_ns - slice->start_ns);
	buffer_format(line, ",\"name\":\"s%d\",\"args\":{\"i\":%d,\"text\":\"%.*s\"%s}", index,
		      index, STR_ARG(buffer_str(&slice->text)),
		      slice->paired ? "" : ",\"end\":true");
}

static void write_end(struct growth *growth, int index)
{
	const struct forest_slice *slice = &growth->forest.slices[index];
	struct buffer *line = begin_line(growth, slice, slice->async ? 'e' : 'E', slice->end_ns);

	if (!growth->options.in_order)
		buffer_format(line, ",\"name\":\"s%d\"", index);
	buffer_format(line, ",\"args\":{\"end\":true}");
}

static void grow_tree(struct growth *growth, struct forest_slice slice, unsigned depth)
{
	const struct forest_options *options = &growth->options;
	struct forest *forest = &growth->forest;
	int index = (int)forest->count++;
	/* With ties, times lie on a grid so coarse that they often meet. */
	int64_t step_ns = options->ties ? TREE_NS / 10 : 1, gap = !options->ties;
	/* Only their order tells an empty slice's begin and end from two halves of others. */
	bool may_pair = slice.end_ns > slice.start_ns || options->in_order;

	slice.paired = slice.async || (may_pair && one_in(2));
	slice.flow_to = NO_SLICE;
	slice.text = (struct buffer){ 0 };
	random_append_letters(&slice.text, random_magnitude(MAX(options->max_text_bits, 1)));
	ARRAY_RESERVE(forest->slices, forest->capacity, forest->count);
	forest->slices[index] = slice;
	write_start(growth, index);

	int64_t from = slice.start_ns / step_ns + gap, to = slice.end_ns / step_ns - gap;

	while (depth && from + gap <= to && !one_in(3)) {
		struct forest_slice child = slice;
		int64_t start = random_between(from, from + (to - gap - from) / 4);
		int64_t end = random_between(start + gap, to);

		child.parent = index;
		child.start_ns = start * step_ns;
		child.end_ns = end * step_ns;
		if (end > start || !slice.async || options->in_order)
			grow_tree(growth, child, depth - 1);
		from = end + gap;
	}
	if (slice.paired)
		write_end(growth, index);
}

static void plant_tree(struct growth *growth, int64_t free_from_ns[FOREST_PROCESSES][THREADS])
{
	const struct forest_options *options = &growth->options;
	struct forest_slice root = { .parent = NO_SLICE, .root = (int)growth->forest.count };

	root.pid = 1 + (int)random_below(FOREST_PROCESSES);
	root.tid = 1 + (int)random_below(THREADS);
	root.async = options->async && one_in(2);

	int64_t *free_ns = &free_from_ns[root.pid - 1][root.tid - 1];
	bool anywhere = root.async || (options->overlaps && one_in(2));

	root.start_ns =
		anywhere ? random_between(-20, *free_ns / TREE_NS * 10) * (TREE_NS / 10) : *free_ns;
	root.end_ns = root.start_ns + random_between(1, 4) * TREE_NS;
	if (!anywhere)
		*free_ns = root.end_ns + (options->ties ? 0 : TREE_NS);
	grow_tree(growth, root, one_in(8) ? MAX_TREE_DEPTH : 2);
}

static void add_flow(struct growth *growth, int from, int to)
{
	struct forest_slice *tail = &growth->forest.slices[from],
			    *head = &growth->forest.slices[to];

	if (tail->async || head->async || head->start_ns <= tail->start_ns)
		return;
	tail->flow_to = to;
	buffer_format(begin_line(growth, tail, 's', tail->start_ns), ",\"id\":%d", from);
	buffer_format(begin_line(growth, head, 'f', head->start_ns), ",\"id\":%d%s", from,
		      one_in(2) ? ",\"bp\":\"e\"" : "");
}

struct forest forest_grow(struct forest_options options)
{
	int64_t free_from_ns[FOREST_PROCESSES][THREADS] = { 0 };
	struct growth growth = { .options = options };
	struct forest *forest = &growth.forest;

	do
		plant_tree(&growth, free_from_ns);
	while (forest->count < options.slice_count);
	for (size_t i = 0; options.flows && i < forest->count; i++)
		add_flow(&growth, (int)i, (int)random_below(forest->count));
	if (!options.in_order)
		random_shuffle(growth.lines, forest->event_count, sizeof(*growth.lines));
	for (size_t i = 0; i < forest->event_count; i++) {
		buffer_append_str(&forest->json, buffer_str(&growth.lines[i]));
		buffer_append_str(&forest->json, STR("}\n"));
		buffer_free(&growth.lines[i]);
	}
	free(growth.lines);
	return *forest;
}

void forest_free(struct forest *forest)
{
	for (size_t i = 0; i < forest->count; i++)
		buffer_free(&forest->slices[i].text);
	free(forest->slices);
	buffer_free(&forest->json);
}
