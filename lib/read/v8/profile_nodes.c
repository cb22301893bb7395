/* The old form nests as deep as the stack that it sampled. So open nodes are kept in a list, and
 * the scanner's depth is kept constant to stay under its limit. */
#include "lib/read/v8/profile_nodes.h"

#include <errno.h>

struct node {
	struct json_string name, url;
	int64_t id, parent, line, column, hits; /* `id` and `parent` are negative if absent */
	bool counts_from_zero;
	size_t first_child; /* in the list of children's ids */
};

struct reading {
	struct call_tree *tree;
	struct json_scanner *scanner;
	struct buffer open, children, *hits;
	int64_t last_made_up_id;
	bool fits;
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
	} else if (str_is(key, "hitCount")) {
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

static void close_node(struct reading *reading)
{
	struct node node = *top_of(reading);
	struct read_context *context = reading->tree->origin->context;
	uint64_t id = (uint64_t)(node.id >= 0 ? node.id : --reading->last_made_up_id);
	struct call_site site = { json_text(node.name, &context->event_buffer->scratch),
				  json_text(node.url, &context->args), from_one(&node, node.line),
				  from_one(&node, node.column) };
	enum call_role role = site.file.len                 ? CALL_WORK
			      : str_is(site.name, "(root)") ? CALL_ROOT
			      : str_is(site.name, "(idle)") ? CALL_IDLE
							    : CALL_WORK;

	reading->fits &= call_tree_define(reading->tree, id, site, role);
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
			     .first_child = reading->children.len };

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
			close_node(reading);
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
			in_children = true;
			more = json_enter(scanner, '[', ']');
		} else {
			read_member(reading, top_of(reading), key.raw);
			more = json_continue(scanner, '}');
		}
	}
	scanner->depth = depth;
}

int v8_profile_read_nodes(struct call_tree *tree, struct json_scanner *scanner,
			  struct document *document, struct buffer *hits)
{
	struct reading reading = { .tree = tree, .scanner = scanner, .hits = hits, .fits = true };

	if (json_peek(scanner) == '{')
		read_node(&reading, document);
	else
		JSON_EACH_ITEM(scanner)
			read_node(&reading, document);
	buffer_free(&reading.open);
	buffer_free(&reading.children);
	return reading.fits ? 0 : -ENOMEM;
}
