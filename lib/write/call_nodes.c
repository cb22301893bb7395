#include "lib/write/call_nodes.h"

#define MAX_REMEMBERED_CALLS 65536

uint32_t call_nodes_leaf(struct call_nodes *nodes, struct str stack)
{
	size_t shared = stack_shared_bytes(stack, buffer_str(&nodes->stack));

	while (nodes->ends[nodes->depth] > shared)
		nodes->depth--;
	if (nodes->node_of_call.count >= MAX_REMEMBERED_CALLS)
		map_free(&nodes->node_of_call);
	for (const char *at = stack.data + shared; at < str_end(stack);) {
		uint32_t caller = nodes->path[nodes->depth], frame = (uint32_t)take_varint(&at);
		uint64_t call = (uint64_t)caller << 32 | frame;
		uint32_t node = (uint32_t)map_get(&nodes->node_of_call, call);

		if (!node) {
			map_set(&nodes->node_of_call, call, node = ++nodes->count);
			nodes->define(nodes, node, caller, frame);
		}
		nodes->path[++nodes->depth] = node;
		nodes->ends[nodes->depth] = (uint32_t)(at - stack.data);
	}
	nodes->stack.len = shared;
	buffer_append_str(&nodes->stack, str_after(stack, shared));
	return nodes->path[nodes->depth];
}

void call_nodes_free(struct call_nodes *nodes)
{
	map_free(&nodes->node_of_call);
	buffer_free(&nodes->stack);
	nodes->count = nodes->depth = 0;
}
