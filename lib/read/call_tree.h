/* lib/read/call_tree.h: a sender's own table of stack nodes, which is kept across segments.
 *
 * Nodes may come in any order. */
#pragma once

#include "lib/model/stack.h"
#include "lib/read/origin.h"

struct call_site {
	struct str name, file;
	uint32_t line, column;
};

uint32_t call_site_frame(struct catalog *catalog, struct call_site site);
/* A frame that is only a name, such as "(idle)". */
uint32_t label_frame(struct catalog *catalog, const char *label);

/* Sets `stack` to `frames`, which are given leaf first, number fewer than STACK_MAX_DEPTH and have
 * room for one more. With `has_more`, adds a root frame that stands for the omitted callers. */
void stack_set_folded(struct origin *origin, struct buffer *stack, uint32_t *frames, size_t count,
		      bool has_more);
/* The same for any number of frames that are given root first. */
void stack_set_from_root(struct origin *origin, struct buffer *stack, const uint32_t *frames,
			 size_t count);

enum call_role {
	CALL_UNDEFINED,
	CALL_WORK,
	CALL_IDLE,
	CALL_ROOT /* no frame of its own */
};

/* Set `origin` and zero the rest. */
struct call_tree {
	struct origin *origin;
	struct map index_of_id;
	struct call_node *nodes;
	size_t count, capacity;
	struct interner texts;
	size_t reserved_bytes;
};

/* Both return false if the memory budget for tables is used up. */
bool call_tree_define(struct call_tree *tree, uint64_t id, struct call_site site,
		      enum call_role role);
bool call_tree_link(struct call_tree *tree, uint64_t id, uint64_t caller_id);
/* Sets `stack` to the node's stack, which is never empty, and returns the node's role. */
enum call_role call_tree_stack(struct call_tree *tree, uint64_t id, struct buffer *stack);
/* Leaves the tree empty and usable. */
void call_tree_free(struct call_tree *tree);
