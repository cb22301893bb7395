/* lib/write/call_nodes.h: numbers each call path, for formats whose samples name a node of a tree.
 *
 * The table is cleared when full. A path then gets a second number, and viewers merge the two. */
#pragma once

#include "lib/base/map.h"
#include "lib/model/stack.h"

/* Set `define` and zero the rest. */
struct call_nodes {
	/* Nodes count from 1; a `caller` of 0 means none. */
	void (*define)(struct call_nodes *nodes, uint32_t node, uint32_t caller, uint32_t frame);
	uint32_t count;
	struct map node_of_call;
	struct buffer stack; /* the previous stack */
	uint32_t depth, path[STACK_MAX_DEPTH + 1], ends[STACK_MAX_DEPTH + 1];
};

uint32_t call_nodes_leaf(struct call_nodes *nodes, struct str stack);
/* Leaves `nodes` ready for another tree. */
void call_nodes_free(struct call_nodes *nodes);
