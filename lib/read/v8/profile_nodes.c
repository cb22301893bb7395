/* The old form nests as deep as the stack that it sampled. So open nodes are kept in a list, and
 * the scanner's depth is kept constant to stay under its limit. */
#include "lib/read/v8/profile_nodes.h"

#include <errno.h>

struct node {
	struct json_string name, url;
	int64_t id, parent, line, column, hits; /* `id` and `parent` are negative if absent */
	bool counts_from_zero;
	size_t first_child;          /* in the list of children's ids */
	uint64_t slot;               /* its id in the tree, while ids are reused */
	bool is_defined, is_awaited; /* before its children; only after them */
};

struct reading {
	struct call_tree *tree;
	struct json_scanner *scanner;
	struct buffer open, children, *hits;
	int64_t last_made_up_id;
	bool fits;
	struct node_sizes *sizes; /* NULL for a CPU profile */
	bool reuses_ids;
	uint64_t last_slot;
	size_t awaited; /* open nodes whose function comes after their children */
};

static void read_member(struct reading *reading, struct node *node, struct str key)
{
	struct json_scanner *scanner = reading->scanner;
	struct json_string inner;

	if (str_is(key, "callFrame") && !node->counts_from_zero) {
		node->counts_from_zero = true;
		JSON_EACH_MEMBER(scanner, inner)
			read_member(reading, node, inner.raw);
	} else if (str_is(key, "id")) {
		node->id = json_take_integer(scanner, -1);
	} else if (str_is(key, "parent")) {
		node->parent = json_take_integer(scanner, -1);
	} else if (str_is(key, reading->sizes ? "selfSize" : "hitCount")) {
		node->hits = json_take_integer(scanner, -1);
	} else if (str_is(key, "lineNumber")) {
		node->line = json_take_integer(scanner, -1);
	} else if (str_is(key, "columnNumber")) {
		node->column = json_take_integer(scanner, -1);
	} else if (json_peek(scanner) == '"' &&
		   (str_is(key, "functionName") || str_is(key, "url"))) {
		*(str_is(key, "url") ? &node->url : &node->name) = json_string(scanner);
	} else {
		json_skip(scanner);
	}
}

static uint32_t from_one(const struct node *node, int64_t position)
{
	return position < 0 || position >= UINT32_MAX ? 0
						      : (uint32_t)position + node->counts_from_zero;
}

static struct node *top_of(const struct reading *reading)
{
	return (struct node *)(reading->open.data + reading->open.len) - 1;
}

static void define_node(struct reading *reading, struct node node, uint64_t id)
{
	struct read_context *context = reading->tree->origin->context;
	struct call_site site = { json_text(node.name, &context->event_buffer->scratch),
				  json_text(node.url, &context->args), from_one(&node, node.line),
				  from_one(&node, node.column) };
	enum call_role role = site.file.len                 ? CALL_WORK
			      : str_is(site.name, "(root)") ? CALL_ROOT
			      : str_is(site.name, "(idle)") ? CALL_IDLE
							    : CALL_WORK;

	reading->fits &= call_tree_define(reading->tree, id, site, role);
}

static void put_sizes(struct reading *reading)
{
	const struct node_hits *sizes = (const struct node_hits *)reading->hits->data;

	for (size_t i = 0; reading->fits && i < reading->hits->len / sizeof(*sizes); i++)
		reading->sizes->put(reading->sizes, sizes[i]);
	reading->hits->len = 0;
}

static void enter_children(struct reading *reading)
{
	struct node *node = top_of(reading);

	if (!reading->reuses_ids || node->is_defined || node->is_awaited)
		return;
	node->is_defined = node->counts_from_zero;
	node->is_awaited = !node->is_defined;
	reading->awaited += node->is_awaited;
	if (node->is_defined)
		define_node(reading, *node, node->slot);
}

/* Once all callers of a node are known, its bytes are passed on and its id is free again. */
static void close_slot(struct reading *reading)
{
	struct node node = *top_of(reading);

	if (!node.is_defined)
		define_node(reading, node, node.slot);
	if (node.hits > 0)
		buffer_append(reading->hits, &(struct node_hits){ node.slot, (uint64_t)node.hits },
			      sizeof(struct node_hits));
	reading->children.len = 0;
	reading->open.len -= sizeof(node);
	reading->awaited -= node.is_awaited;
	if (!reading->awaited) {
		put_sizes(reading);
		reading->last_slot = node.slot - 1;
	}
}

static void close_node(struct reading *reading)
{
	struct node node = *top_of(reading);
	uint64_t id = (uint64_t)(node.id >= 0 ? node.id : --reading->last_made_up_id);

	define_node(reading, node, id);
	if (node.parent >= 0)
		reading->fits &= call_tree_link(reading->tree, id, (uint64_t)node.parent);
	for (size_t at = node.first_child; at < reading->children.len; at += sizeof(id))
		reading->fits &=
			call_tree_link(reading->tree, load_u64(reading->children.data + at), id);
	if (reading->hits && node.hits > 0)
		buffer_append(reading->hits, &(struct node_hits){ id, (uint64_t)node.hits },
			      sizeof(struct node_hits));
	reading->children.len = node.first_child;
	reading->open.len -= sizeof(node);
	if (reading->open.len)
		buffer_append(&reading->children, &id, sizeof(id));
}

/* Returns whether it has a member. */
static bool open_node(struct reading *reading)
{
	struct node node = { .name.raw = STR(""),
			     .url.raw = STR(""),
			     .id = -1,
			     .parent = -1,
			     .line = -1,
			     .column = -1,
			     .first_child = reading->children.len,
			     .slot = ++reading->last_slot };

	if (reading->reuses_ids && reading->open.len)
		reading->fits &= call_tree_link(reading->tree, node.slot, top_of(reading)->slot);
	buffer_append(&reading->open, &node, sizeof(node));
	return json_enter(reading->scanner, '{', '}');
}

static void read_node(struct reading *reading, struct document *document)
{
	struct json_scanner *scanner = reading->scanner;
	unsigned depth = scanner->depth;
	bool more = open_node(reading), in_children = false;
	struct json_string key;

	while (!scanner->error && reading->open.len) {
		scanner->depth = depth + 2;
		if (!more && in_children) {
			in_children = false;
			more = json_continue(scanner, '}');
		} else if (!more) {
			(reading->reuses_ids ? close_slot : close_node)(reading);
			document_progress(document, scanner->at);
			in_children = true;
			more = reading->open.len && json_continue(scanner, ']');
		} else if (in_children && json_peek(scanner) == '{') {
			in_children = false;
			more = open_node(reading);
		} else if (in_children) {
			buffer_append(&reading->children,
				      &(int64_t){ json_take_integer(scanner, -1) },
				      sizeof(int64_t));
			more = json_continue(scanner, ']');
		} else if (json_key(scanner, &key) && str_is(key.raw, "children") &&
			   json_peek(scanner) == '[') {
			enter_children(reading);
			in_children = true;
			more = json_enter(scanner, '[', ']');
		} else {
			read_member(reading, top_of(reading), key.raw);
			more = json_continue(scanner, '}');
		}
	}
	scanner->depth = depth;
}

static void read_tree(struct reading *reading, struct document *document)
{
	if (json_peek(reading->scanner) == '{')
		read_node(reading, document);
	else
		JSON_EACH_ITEM(reading->scanner)
			read_node(reading, document);
	buffer_free(&reading->open);
	buffer_free(&reading->children);
}

int v8_profile_read_nodes(struct call_tree *tree, struct json_scanner *scanner,
			  struct document *document, struct buffer *hits)
{
	struct reading reading = { .tree = tree, .scanner = scanner, .hits = hits, .fits = true };

	read_tree(&reading, document);
	return reading.fits ? 0 : -ENOMEM;
}

int v8_profile_read_sizes(struct call_tree *tree, struct json_scanner *scanner,
			  struct document *document, struct node_sizes *sizes)
{
	struct buffer hits = { 0 };
	struct reading reading = { .tree = tree,
				   .scanner = scanner,
				   .hits = &hits,
				   .fits = true,
				   .sizes = sizes,
				   .reuses_ids = json_peek(scanner) == '{' };

	read_tree(&reading, document);
	if (!scanner->error)
		put_sizes(&reading);
	buffer_free(&hits);
	return reading.fits ? 0 : -ENOMEM;
}
