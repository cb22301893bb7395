#include "lib/read/call_tree.h"

#include "lib/base/alloc.h"

/* Includes the node's share of the map, and the unused capacity of both tables. */
#define BYTES_PER_NODE 112

struct call_node {
	struct frame frame;                 /* its texts are numbers in the tree's `texts` */
	uint32_t caller;                    /* an index; 0 at a root */
	uint32_t catalog_frame, generation; /* the frame is valid only in that catalog generation */
	uint8_t role;
};

uint32_t call_site_frame(struct catalog *catalog, struct call_site site)
{
	/* An empty frame would equal the catalog's entry for "no frame". */
	if (!site.name.len && !site.file.len)
		site.name = STR("(anonymous)");

	struct frame frame = { .name = catalog_add_text(catalog, site.name),
			       .line = site.line,
			       .column = site.column };

	frame.file = catalog_add_text(catalog, site.file);
	return catalog_add_frame(catalog, frame);
}

static bool reserve(struct call_tree *tree, size_t bytes)
{
	if (!origin_reserve(tree->origin, bytes))
		return false;
	tree->reserved_bytes += bytes;
	return true;
}

/* Returns 0 if there is no room for a new one. */
static uint32_t node_of(struct call_tree *tree, uint64_t id)
{
	uint32_t index = (uint32_t)map_get(&tree->index_of_id, id);

	if (index || !reserve(tree, BYTES_PER_NODE))
		return index;
	index = (uint32_t)++tree->count;
	ARRAY_RESERVE(tree->nodes, tree->capacity, tree->count + 1);
	map_set(&tree->index_of_id, id, index);
	return index;
}

static bool keep_text(struct call_tree *tree, struct str text, uint32_t *id)
{
	*id = interner_find_text(&tree->texts, text);
	if (*id == INTERNER_MISSING && reserve(tree, text.len + 32))
		*id = interner_add(&tree->texts, text);
	return *id != INTERNER_MISSING;
}

bool call_tree_define(struct call_tree *tree, uint64_t id, struct call_site site,
		      enum call_role role)
{
	struct frame frame = { .line = site.line, .column = site.column };
	uint32_t index = node_of(tree, id);

	if (!index || !keep_text(tree, site.name, &frame.name) ||
	    !keep_text(tree, site.file, &frame.file))
		return false;
	tree->nodes[index].frame = frame;
	tree->nodes[index].role = (uint8_t)role;
	tree->nodes[index].generation = 0;
	return true;
}

bool call_tree_link(struct call_tree *tree, uint64_t id, uint64_t caller_id)
{
	uint32_t index = node_of(tree, id), caller = node_of(tree, caller_id);

	if (index && caller)
		tree->nodes[index].caller = caller;
	return index && caller;
}

uint32_t label_frame(struct catalog *catalog, const char *label)
{
	return call_site_frame(catalog,
			       (struct call_site){ .name = str_of(label), .file = STR("") });
}

static uint32_t folded_frame(struct origin *origin)
{
	origin->counts->reasons[REASON_STACK_FOLDED]++;
	return label_frame(origin_catalog(origin), "(further callers folded)");
}

void stack_set_folded(struct origin *origin, struct buffer *stack, uint32_t *frames, size_t count,
		      bool has_more)
{
	if (has_more)
		frames[count++] = folded_frame(origin);
	stack_set_reversed(stack, frames, count);
}

void stack_set_from_root(struct origin *origin, struct buffer *stack, const uint32_t *frames,
			 size_t count)
{
	size_t first = count > STACK_MAX_DEPTH ? count - (STACK_MAX_DEPTH - 1) : 0;

	stack->len = 0;
	if (first)
		stack_push(stack, folded_frame(origin));

	char *at = buffer_room(stack, 5 * (count - first));

	for (size_t i = first; i < count; i++)
		at = put_varint(at, frames[i]);
	buffer_commit(stack, at);
}

static uint32_t frame_of(struct call_tree *tree, struct call_node *node)
{
	struct catalog *catalog = origin_catalog(tree->origin);

	if (node->generation != catalog->generation)
		node->catalog_frame = call_site_frame(
			catalog, (struct call_site){ interner_text(&tree->texts, node->frame.name),
						     interner_text(&tree->texts, node->frame.file),
						     node->frame.line, node->frame.column });
	node->generation = catalog->generation;
	return node->catalog_frame;
}

/* The walk from the leaf has a step limit, so a sample's cost is bounded even if callers form a
 * cycle. */
enum call_role call_tree_stack(struct call_tree *tree, uint64_t id, struct buffer *stack)
{
	struct catalog *catalog = origin_catalog(tree->origin);
	uint32_t index = (uint32_t)map_get(&tree->index_of_id, id), frames[STACK_MAX_DEPTH];
	enum call_role role = index ? tree->nodes[index].role : CALL_UNDEFINED;
	size_t count = 0;

	for (size_t steps = 1; role != CALL_UNDEFINED && index && steps < STACK_MAX_DEPTH;
	     steps++) {
		struct call_node *node = &tree->nodes[index];

		if (node->role == CALL_WORK || node->role == CALL_IDLE)
			frames[count++] = frame_of(tree, node);
		index = node->caller;
	}
	bool has_more = role != CALL_UNDEFINED && index;

	if (!count && !has_more)
		frames[count++] = label_frame(catalog, role == CALL_ROOT ? "(root)" : "(unknown)");
	stack_set_folded(tree->origin, stack, frames, count, has_more);
	return role;
}

void call_tree_free(struct call_tree *tree)
{
	origin_release(tree->origin, tree->reserved_bytes);
	map_free(&tree->index_of_id);
	interner_free(&tree->texts);
	free(tree->nodes);
	*tree = (struct call_tree){ .origin = tree->origin };
}
