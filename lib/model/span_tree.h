/* lib/model/span_tree.h: the spans and instants of one trace, nested by their parent ids.
 *
 * Add the events in any order, and link them. The nodes are then in depth-first order: a span, its
 * instants as they were added, and its children by start. Only the nodes are sure to be in memory;
 * the events of a large trace are in a scratch file. */
#pragma once

#include "lib/base/spill.h"
#include "lib/model/span_context.h"

#define SPAN_NO_NODE UINT32_MAX
#define SPAN_TREE_MIN_NODES 2048
/* The memory that a tree takes for each node, while it is linked. */
#define SPAN_TREE_BYTES_PER_NODE 192

struct span_node {
	int64_t start_ns, end_ns;
	int64_t self_ns; /* its length, less the union of its children within it */
	uint64_t offset; /* private */
	uint32_t size;   /* of its event */
	uint32_t order;  /* as given when it was added */
	uint32_t parent; /* or SPAN_NO_NODE. That of an instant is its span */
	uint32_t after;  /* the first node that is not a descendant */
	uint32_t depth;  /* 0 without a parent */
	uint32_t thread, process, name, category;
	bool is_instant;
	bool is_entry;  /* by span_is_entry(), or its parent is in another process */
	bool is_orphan; /* it names a parent or a span that is not in the tree */
	bool is_plain;  /* its event is whole and has no flows, so the node has all its times */
};

/* Set `catalog`, `memory_bytes` and `events.scratch_dir`, and zero the rest. */
struct span_tree {
	const struct catalog *catalog;
	size_t memory_bytes; /* for the nodes, and for the events as far as the nodes leave room */
	struct trace_id trace_id;
	struct span_node *nodes;
	uint32_t count;
	int64_t start_ns, end_ns; /* of all nodes */
	/* The longest entry span, else the longest span, else SPAN_NO_NODE. */
	uint32_t longest;
	/* The trace has too many spans for memory, and comes as several trees. A parent may be in
	 * another, so no node is marked as an orphan. */
	bool is_part;
	bool continues; /* another part follows */

	/* Private. */
	struct spill events;
	struct buffer loaded;
	struct span_link *links;
	struct span_node *added;
	uint32_t *slots;
	size_t capacity;
	int error;
};

/* For events that come trace by trace: whether the tree must be used and cleared before this one
 * is added, because it is of another trace or the tree is full. */
ALWAYS_INLINE bool span_tree_ends_before(struct span_tree *tree, const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (!trace_id_equal(span->trace_id, tree->trace_id))
		return tree->count;
	if (likely(tree->count < SPAN_TREE_MIN_NODES))
		return false;

	/* A span's own events stay with it, unless they are very many. */
	size_t max_count = tree->memory_bytes / SPAN_TREE_BYTES_PER_NODE +
			   (span->flags & SPAN_OWN_EVENT ? SPAN_TREE_MIN_NODES : 0);

	tree->continues = tree->count >= max_count;
	tree->is_part |= tree->continues;
	return tree->continues;
}

/* The size of its events. */
static inline uint64_t span_tree_bytes(const struct span_tree *tree)
{
	return tree->events.file_bytes + tree->events.recent.len;
}

void span_tree_add(struct span_tree *tree, const struct event *event, uint32_t order);
void span_tree_link(struct span_tree *tree);
/* Makes it ready for the next trace. */
void span_tree_clear(struct span_tree *tree);
/* Returns 0, or the first error of the scratch file as a negative errno. */
int span_tree_free(struct span_tree *tree);

const struct event *span_tree_load(struct span_tree *tree, const struct span_node *node);

/* The node's event, which is valid until the next call. */
ALWAYS_INLINE const struct event *span_tree_event(struct span_tree *tree,
						  const struct span_node *node)
{
	return likely(!tree->events.file_bytes && !tree->events.error)
		       ? (const struct event *)(tree->events.recent.data + node->offset)
		       : span_tree_load(tree, node);
}
