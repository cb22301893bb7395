/* lib/read/v8/profile_nodes.h: reads the call tree of a V8 CPU or heap profile, in either form. */
#pragma once

#include "lib/read/call_tree.h"
#include "lib/read/document.h"

struct node_hits {
	uint64_t node, count;
};

/* Takes the array "nodes" or the object "head". `hits`, if given, gets a node_hits for each node
 * that was sampled. Returns 0, or -ENOMEM if the tree did not fit in memory. */
int v8_profile_read_nodes(struct call_tree *tree, struct json_scanner *scanner,
			  struct document *document, struct buffer *hits);

/* Receives the nodes of a heap profile that have bytes of their own. The node's stack is in the
 * tree during the call. */
struct node_sizes {
	void (*put)(struct node_sizes *sizes, struct node_hits bytes);
};

/* The same for a heap profile. Of the nested form, only the path to the current node is kept. */
int v8_profile_read_sizes(struct call_tree *tree, struct json_scanner *scanner,
			  struct document *document, struct node_sizes *sizes);
