#include "lib/layout/trace_layout.h"

/* So that one kind of request that is always slow, such as a long poll, leaves room for others. */
#define MAX_SLOW_OF_ONE_NAME 5
/* A larger trace is not held back. If it is among the slowest so far, it is written as slow at
 * once, up to MAX_LARGE_SLOW times. */
#define MAX_HELD_BYTES (64 * KiB)
#define MAX_LARGE_SLOW 5

static void write_tree(struct trace_layout *layout, enum trace_rank rank)
{
	for (size_t i = 0; i < layout->writer_count; i++)
		layout->writers[i]->ops->trace(layout->writers[i], &layout->tree, rank);
	span_tree_clear(&layout->tree);
}

static void write_held(struct trace_layout *layout, size_t index, enum trace_rank rank)
{
	struct held_trace *held = &layout->held[index];
	struct str events = buffer_str(&held->events);

	EACH_EVENT(event, events)
		span_tree_add(&layout->tree, event, 0);
	span_tree_link(&layout->tree);
	write_tree(layout, rank);
	buffer_free(&held->events);
	memmove(held, held + 1, (--layout->held_count - index) * sizeof(*held));
}

/* The place of the tree among the held ones, or SLOW_TRACE_COUNT if it is not among the slowest. */
static size_t place_of_tree(const struct trace_layout *layout)
{
	const struct span_tree *tree = &layout->tree;
	size_t place = 0, same_count = 0;

	if (tree->longest == SPAN_NO_NODE || !tree->nodes[tree->longest].is_entry)
		return SLOW_TRACE_COUNT;

	const struct span_node *entry = &tree->nodes[tree->longest];

	for (; place < layout->held_count &&
	       layout->held[place].dur_ns >= entry->end_ns - entry->start_ns;
	     place++)
		same_count += layout->held[place].name == entry->name;
	return same_count < MAX_SLOW_OF_ONE_NAME ? place : SLOW_TRACE_COUNT;
}

/* Writes the one that it pushes out, if any. */
static void hold_tree(struct trace_layout *layout, size_t place)
{
	const struct span_node *entry = &layout->tree.nodes[layout->tree.longest];
	struct held_trace *held = &layout->held[place];
	size_t same_count = 0;

	memmove(held + 1, held, (layout->held_count++ - place) * sizeof(*held));
	*held = (struct held_trace){ entry->end_ns - entry->start_ns, entry->name, { 0 } };
	buffer_append_str(&held->events, buffer_str(&layout->tree.events.recent));
	span_tree_clear(&layout->tree);
	for (size_t i = 0; i < layout->held_count; i++) {
		same_count += layout->held[i].name == held->name;
		if (same_count > MAX_SLOW_OF_ONE_NAME || i == SLOW_TRACE_COUNT) {
			write_held(layout, i, TRACE_ORDINARY);
			return;
		}
	}
}

static void end_tree(struct trace_layout *layout, bool follows_part)
{
	struct span_tree *tree = &layout->tree;

	span_tree_link(tree);
	if (follows_part) {
		write_tree(layout, layout->part_rank);
		return;
	}

	size_t place = place_of_tree(layout);
	bool is_slow = place < SLOW_TRACE_COUNT;

	layout->trace_count++;
	if (is_slow && !tree->is_part && span_tree_bytes(tree) <= MAX_HELD_BYTES) {
		hold_tree(layout, place);
		return;
	}
	layout->part_rank =
		is_slow && layout->large_count++ < MAX_LARGE_SLOW ? TRACE_SLOW : TRACE_ORDINARY;
	write_tree(layout, layout->part_rank);
}

void trace_layout_put(struct trace_layout *layout, const struct event *event)
{
	bool follows_part = layout->tree.is_part;

	if (span_tree_ends_before(&layout->tree, event))
		end_tree(layout, follows_part);
	span_tree_add(&layout->tree, event, 0);
}

int trace_layout_finish(struct trace_layout *layout)
{
	if (layout->tree.count && !layout->trace_count && !layout->is_beside_lanes) {
		span_tree_link(&layout->tree);
		write_tree(layout, TRACE_ALONE);
	} else if (layout->tree.count) {
		end_tree(layout, layout->tree.is_part);
	}
	while (layout->held_count)
		write_held(layout, 0, TRACE_SLOW);
	return span_tree_free(&layout->tree);
}
