#include "lib/model/span_tree.h"

#include "lib/base/alloc.h"

#define MIN_SLOTS 16
/* Up to here, siblings are sorted by insertion. */
#define FEW_CHILDREN 32
#define KEPT_CAPACITY 1024

/* What linking needs of a node, indexed as the nodes were added. */
struct span_link {
	uint64_t span_id, parent_id;
	uint32_t parent;
	uint32_t children_end; /* in `slots`; its children start where the previous node's end */
	uint32_t walk;         /* the first walk towards the root that passed it, from 1 */
};

_Static_assert(2 * sizeof(struct span_node) + sizeof(struct span_link) + 4 * sizeof(uint32_t) <=
		       SPAN_TREE_BYTES_PER_NODE,
	       "a tree takes more memory than it says");

static COLD void grow(struct span_tree *tree)
{
	tree->capacity = MAX(tree->capacity + tree->capacity / 4, MIN_SLOTS);
	tree->added = must_realloc(tree->added, tree->capacity * sizeof(*tree->added));
	tree->nodes = must_realloc(tree->nodes, tree->capacity * sizeof(*tree->nodes));
	tree->links = must_realloc(tree->links, (tree->capacity + 1) * sizeof(*tree->links));
	tree->slots = must_realloc(tree->slots, 4 * tree->capacity * sizeof(*tree->slots));
}

/* Reading an event back costs a system call, so they stay in memory while they can. */
static void spill_unless_room(struct span_tree *tree)
{
	struct spill *events = &tree->events;

	if (!events->scratch_dir ||
	    (!events->file_bytes &&
	     events->recent.len + tree->capacity * SPAN_TREE_BYTES_PER_NODE < tree->memory_bytes))
		return;
	spill_flush(events);
	buffer_reset(&events->recent, 2 * SPILL_MEMORY_BYTES);
}

void span_tree_add(struct span_tree *tree, const struct event *event, uint32_t order)
{
	const struct span_context *span = span_context_of(event);
	bool is_instant = event->kind != EVENT_SLICE;

	if (unlikely(tree->count == tree->capacity))
		grow(tree);
	tree->trace_id = span->trace_id;
	if (unlikely(tree->events.recent.len >= SPILL_MEMORY_BYTES))
		spill_unless_room(tree);
	tree->links[tree->count] =
		(struct span_link){ .span_id = is_instant ? 0 : span->span_id,
				    .parent_id = is_instant ? span->span_id : span->parent_id };
	tree->added[tree->count++] = (struct span_node){
		.start_ns = event->ts_ns,
		.end_ns = event_end_ns(event),
		.offset = span_tree_bytes(tree),
		.size = event->size,
		.order = order,
		.thread = event->thread,
		.process = catalog_process_of(tree->catalog, event->thread),
		.name = event->name,
		.category = event->category,
		.is_instant = is_instant,
		.is_entry = !is_instant && span_is_entry(span),
		.is_plain =
			!(event->flags & (EVENT_CONTINUED | EVENT_CONTINUES | EVENT_UNFINISHED)) &&
			!event_flows(event).len,
	};
	buffer_append(&tree->events.recent, event, event->size);
}

/* The slot that holds the span's index plus one, or the empty one where it would go. */
ALWAYS_INLINE uint32_t *slot_of(const struct span_tree *tree, uint32_t mask, uint64_t span_id)
{
	uint32_t i = (uint32_t)hash_mix(span_id, (uintptr_t)tree);

	while (tree->slots[i & mask] && tree->links[tree->slots[i & mask] - 1].span_id != span_id)
		i++;
	return &tree->slots[i & mask];
}

/* A root's parent is `count`. If several spans have one id, the first is the parent; but an instant
 * belongs to the one that it follows. */
static void find_parents(struct span_tree *tree)
{
	uint32_t count = tree->count, mask = MIN_SLOTS - 1, last_span = count;

	while (mask < 2 * count - 1)
		mask = 2 * mask + 1;
	memset(tree->slots, 0, (mask + 1ul) * sizeof(*tree->slots));
	for (uint32_t i = count; i--;)
		if (tree->links[i].span_id)
			*slot_of(tree, mask, tree->links[i].span_id) = i + 1;
	tree->links[count] = (struct span_link){ .walk = UINT32_MAX };
	for (uint32_t i = 0; i < count; i++) {
		struct span_link *link = &tree->links[i];
		uint32_t found = link->parent_id ? *slot_of(tree, mask, link->parent_id) : 0;

		if (!tree->added[i].is_instant)
			last_span = i;
		else if (found && tree->links[last_span].span_id == link->parent_id)
			found = last_span + 1;
		link->parent = found ? found - 1 : count;
	}
}

/* Makes a root of one span in each loop of parents. */
static void break_loops(struct span_tree *tree)
{
	struct span_link *links = tree->links;

	for (uint32_t i = 0; i < tree->count; i++) {
		uint32_t at = i;

		for (; !links[at].walk; at = links[at].parent)
			links[at].walk = i + 1;
		if (links[at].walk == i + 1)
			links[at].parent = tree->count;
	}
}

/* Instants come first, as they were added. Of two spans with one start, the longer is first. */
ALWAYS_INLINE bool comes_before(const struct span_node *added, uint32_t a, uint32_t b)
{
	const struct span_node *x = &added[a], *y = &added[b];

	if (x->is_instant || y->is_instant)
		return x->is_instant == y->is_instant ? a < b : x->is_instant;
	if (x->start_ns != y->start_ns)
		return x->start_ns < y->start_ns;
	return x->end_ns != y->end_ns ? x->end_ns > y->end_ns : a < b;
}

static int compare_siblings(const void *a, const void *b, void *added)
{
	return comes_before(added, *(const uint32_t *)a, *(const uint32_t *)b) ? -1 : 1;
}

static void sort_siblings(struct span_node *added, uint32_t *siblings, uint32_t count)
{
	if (count > FEW_CHILDREN) {
		qsort_r(siblings, count, sizeof(*siblings), compare_siblings, added);
		return;
	}
	for (uint32_t i = 1; i < count; i++) {
		uint32_t sibling = siblings[i], place = i;

		for (; place && comes_before(added, sibling, siblings[place - 1]); place--)
			siblings[place] = siblings[place - 1];
		siblings[place] = sibling;
	}
}

/* Fills the first `count` slots with the children of each node in turn, and then the roots. */
static void group_children(struct span_tree *tree)
{
	struct span_link *links = tree->links;

	for (uint32_t i = 0; i < tree->count; i++)
		links[links[i].parent].children_end++;
	for (uint32_t i = 0, start = 0; i <= tree->count; i++) {
		uint32_t child_count = links[i].children_end;

		links[i].children_end = start;
		start += child_count;
	}
	for (uint32_t i = 0; i < tree->count; i++)
		tree->slots[links[links[i].parent].children_end++] = i;
}

/* Sorts a node's children and pushes them, last first, each with the place of its parent. Returns
 * how much of the time from `start_ns` to `end_ns` they cover. */
ALWAYS_INLINE int64_t push_children(struct span_tree *tree, uint32_t **top, uint32_t parent,
				    uint32_t place, int64_t start_ns, int64_t end_ns)
{
	uint32_t first = parent ? tree->links[parent - 1].children_end : 0,
		 count = tree->links[parent].children_end - first, *children = tree->slots + first;
	int64_t covered_ns = 0;

	if (count > 1)
		sort_siblings(tree->added, children, count);
	for (uint32_t i = 0; i < count; i++) {
		struct span_node *child = &tree->added[children[i]];
		int64_t from_ns = MAX(start_ns, child->start_ns),
			to_ns = MIN(end_ns, child->end_ns);

		if (from_ns < to_ns) {
			covered_ns += to_ns - from_ns;
			start_ns = to_ns;
		}
		child->parent = place;
		*(*top)++ = children[count - 1 - i];
	}
	return covered_ns;
}

static void walk_depth_first(struct span_tree *tree)
{
	uint32_t *stack = tree->slots + tree->count, *top = stack;

	push_children(tree, &top, tree->count, SPAN_NO_NODE, 0, 0);
	for (uint32_t place = 0; top > stack; place++) {
		uint32_t i = *--top;
		struct span_node *node = &tree->nodes[place];

		*node = tree->added[i];
		node->after = place + 1;
		node->self_ns = node->end_ns - node->start_ns -
				push_children(tree, &top, i, place, node->start_ns, node->end_ns);
		if (node->parent == SPAN_NO_NODE) {
			node->is_orphan = tree->links[i].parent_id && !tree->is_part;
		} else {
			node->depth = tree->nodes[node->parent].depth + 1;
			node->is_entry |= !node->is_instant &&
					  node->process != tree->nodes[node->parent].process;
		}
	}
}

static void summarize(struct span_tree *tree)
{
	uint64_t best_score = 0;

	tree->start_ns = INT64_MAX;
	tree->end_ns = INT64_MIN;
	tree->longest = SPAN_NO_NODE;
	for (uint32_t i = tree->count; i--;) {
		const struct span_node *node = &tree->nodes[i];
		uint64_t score =
			(uint64_t)node->is_entry << 63 | (uint64_t)(node->end_ns - node->start_ns);

		tree->start_ns = MIN(tree->start_ns, node->start_ns);
		tree->end_ns = MAX(tree->end_ns, node->end_ns);
		if (!node->is_instant && score >= best_score) {
			best_score = score;
			tree->longest = i;
		}
		if (node->parent != SPAN_NO_NODE)
			tree->nodes[node->parent].after =
				MAX(tree->nodes[node->parent].after, node->after);
	}
}

void span_tree_link(struct span_tree *tree)
{
	if (!tree->count)
		return;
	find_parents(tree);
	break_loops(tree);
	group_children(tree);
	walk_depth_first(tree);
	summarize(tree);
}

/* After a disk error the output is discarded, so any event with a span context will do. */
static const struct event *placeholder(struct span_tree *tree, const struct span_node *node)
{
	char field[SPAN_CONTEXT_FIELD_BYTES];
	struct event header = { .kind = node->is_instant ? EVENT_INSTANT : EVENT_SLICE,
				.thread = node->thread,
				.ts_ns = node->start_ns };
	char *end = span_context_put(field, &(struct span_context){ .trace_id = tree->trace_id });

	return event_append(&tree->loaded, &header, STR(""),
			    &(struct event_extras){ .fields = str_between(field, end) });
}

const struct event *span_tree_load(struct span_tree *tree, const struct span_node *node)
{
	buffer_reset(&tree->loaded, SPILL_MEMORY_BYTES);

	/* A spill's offsets count the length that starts each of its records. */
	int err = spill_copy(&tree->events, node->offset + sizeof(uint64_t), node->size,
			     &tree->loaded);

	if (!err)
		return (const struct event *)tree->loaded.data;
	tree->error = err;
	return placeholder(tree, node);
}

static void free_nodes(struct span_tree *tree)
{
	free(tree->nodes);
	free(tree->added);
	free(tree->links);
	free(tree->slots);
	tree->nodes = tree->added = NULL;
	tree->links = NULL;
	tree->slots = NULL;
	tree->capacity = 0;
}

void span_tree_clear(struct span_tree *tree)
{
	if (unlikely(tree->events.file_bytes || tree->events.error)) {
		int err = spill_replay(&tree->events, NULL, NULL);

		tree->error = tree->error ? tree->error : err;
	}
	if (unlikely(tree->capacity > KEPT_CAPACITY))
		free_nodes(tree);
	buffer_reset(&tree->events.recent, 2 * SPILL_MEMORY_BYTES);
	tree->count = 0;
	tree->is_part = tree->continues;
	tree->continues = false;
}

int span_tree_free(struct span_tree *tree)
{
	span_tree_clear(tree);
	free_nodes(tree);
	buffer_free(&tree->events.recent);
	buffer_free(&tree->loaded);
	return tree->error;
}
