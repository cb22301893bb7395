#include "lib/rules/span_trees.h"

#include "lib/base/alloc.h"

/* Clearing a larger map for each trace would cost more than making a new one. */
#define MAX_REUSED_SLOTS 256

static uint64_t key_of(struct trace_id trace, uint64_t span_id)
{
	return hash_pair(span_id, trace_id_hash(trace)) | 1;
}

static bool has(const struct span_trees *trees, uint64_t span_id)
{
	uint64_t key = key_of(trees->trace, span_id);

	return map_get(&trees->of_trace, key) || map_get(&trees->held, key);
}

bool span_trees_end(struct span_trees *trees)
{
	if (!trees->holds_of_trace)
		trees->edge_count = trees->edges_before_trace;
	trees->edges_before_trace = trees->edge_count;
	trees->holds_of_trace = false;
	if (trees->of_trace.capacity > MAX_REUSED_SLOTS)
		map_free(&trees->of_trace);
	else if (trees->of_trace.count)
		map_clear(&trees->of_trace);
	return trees->edge_count;
}

bool span_trees_contain(struct span_trees *trees, const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (!trace_id_equal(span->trace_id, trees->trace)) {
		span_trees_end(trees);
		trees->trace = span->trace_id;
	}
	if (!trees->of_trace.count && !trees->held.count)
		return false;
	return (span->parent_id && has(trees, span->parent_id)) || has(trees, span->span_id) ||
	       ((span->parent_id || event->kind != EVENT_SLICE) && has(trees, 0));
}

bool span_trees_add(struct span_trees *trees, uint64_t span_id, size_t max_count)
{
	if (trees->of_trace.count >= max_count)
		return false;
	map_set(&trees->of_trace, key_of(trees->trace, span_id), 1);
	return true;
}

static void save_key(struct span_trees *trees, uint64_t key, int64_t age_ns)
{
	windows_add_if_young(&trees->to_save, (struct window){ .key = key }, age_ns,
			     trees->max_held / 2);
}

void span_trees_save_later(struct span_trees *trees, uint64_t span_id, int64_t age_ns)
{
	save_key(trees, key_of(trees->trace, span_id), age_ns);
}

bool span_trees_hold(struct span_trees *trees, uint64_t span_id)
{
	if (trees->held.count >= trees->inherited.count + trees->max_held)
		return false;
	map_set(&trees->held, key_of(trees->trace, span_id), 1);
	return trees->holds_of_trace = true;
}

static void note(struct span_trees *trees, const struct event *event, bool is_current)
{
	const struct span_context *span = span_context_of(event);
	bool is_span = event->kind == EVENT_SLICE;
	uint64_t parent_id = is_span ? span->parent_id : span->span_id;

	if (!parent_id || (!is_span && !is_current))
		return;
	if (trees->edge_count == trees->max_held) {
		trees->lost_edges |= trees->holds_of_trace || !is_current;
		return;
	}
	ARRAY_RESERVE(trees->edges, trees->edge_capacity, trees->edge_count + 1);
	trees->edges[trees->edge_count++] =
		(struct span_edge){ key_of(span->trace_id, parent_id),
				    is_span ? key_of(span->trace_id, span->span_id) : 0,
				    is_current };
}

void span_trees_note_current(struct span_trees *trees, const struct event *event)
{
	note(trees, event, true);
}

bool span_trees_add_for_samples(struct span_trees *trees, uint64_t span_id, size_t max_count)
{
	if (trees->for_samples.count >= max_count)
		return false;
	map_set(&trees->for_samples, key_of(trees->trace, span_id), 1);
	return true;
}

static bool has_for_samples(const struct span_trees *trees, uint64_t key)
{
	return map_get(&trees->for_samples, key) || map_get(&trees->held, key);
}

bool span_trees_contain_sample(const struct span_trees *trees, const struct event *sample)
{
	const struct span_context *span = span_context_of(sample);

	return has_for_samples(trees, key_of(span->trace_id, span->span_id)) ||
	       has_for_samples(trees, key_of(span->trace_id, SPAN_TREES_ALL_SAMPLES));
}

void span_trees_note_sample(struct span_trees *trees, const struct event *sample)
{
	span_trees_end(trees);
	trees->holds_of_trace = true;
	note(trees, sample, true);
}

void span_trees_note_earlier(struct span_trees *trees, const struct event *event)
{
	note(trees, event, false);
}

static int by_parent(const void *left, const void *right)
{
	return ASCENDING(((const struct span_edge *)left)->parent,
			 ((const struct span_edge *)right)->parent);
}

/* The index of the first edge from `parent`, or `edge_count`. */
static size_t first_edge_from(const struct span_trees *trees, uint64_t parent)
{
	const struct span_edge *edge =
		bsearch(&(struct span_edge){ .parent = parent }, trees->edges, trees->edge_count,
			sizeof(*edge), by_parent);

	if (!edge)
		return trees->edge_count;
	while (edge > trees->edges && edge[-1].parent == parent)
		edge--;
	return (size_t)(edge - trees->edges);
}

bool span_trees_join(struct span_trees *trees)
{
	if (!trees->edge_count)
		return false;

	const struct span_edge *edges = trees->edges;
	uint64_t *parents = must_alloc(2 * trees->edge_count * sizeof(*parents));
	size_t count = 0;
	bool has_current = false;

	qsort(trees->edges, trees->edge_count, sizeof(*edges), by_parent);
	for (size_t i = 0; i < trees->edge_count; i++)
		if ((!i || edges[i].parent != edges[i - 1].parent) &&
		    map_get(&trees->held, edges[i].parent))
			parents[count++] = edges[i].parent;
	while (count) {
		uint64_t parent = parents[--count];

		for (size_t i = first_edge_from(trees, parent);
		     i < trees->edge_count && edges[i].parent == parent; i++) {
			has_current |= edges[i].is_current;
			if (edges[i].child && map_add(&trees->held, edges[i].child, 1)) {
				parents[count++] = edges[i].child;
				save_key(trees, edges[i].child, 0);
			}
		}
	}
	free(parents);
	trees->edge_count = trees->edges_before_trace = 0;
	return has_current;
}

bool span_trees_forget_younger(const struct span_trees *trees, int64_t age_ns)
{
	return trees->to_save.count == trees->max_held / 2 &&
	       windows_greatest_age(&trees->to_save) < age_ns;
}

void span_trees_load(struct span_trees *trees, struct str *saved)
{
	windows_load(&trees->inherited, WINDOWS_SPANS, saved);
	for (size_t i = 0; i < trees->inherited.count; i++)
		map_set(&trees->held, trees->inherited.items[i].key, 1);
}

void span_trees_save(const struct span_trees *trees, struct buffer *out)
{
	windows_save(out, WINDOWS_SPANS, &trees->inherited, &trees->to_save, trees->max_held / 2);
}

void span_trees_free(struct span_trees *trees)
{
	map_free(&trees->of_trace);
	map_free(&trees->held);
	map_free(&trees->for_samples);
	windows_free(&trees->inherited);
	windows_free(&trees->to_save);
	free(trees->edges);
}
