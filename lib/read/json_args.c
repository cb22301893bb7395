#include "lib/read/json_args.h"

#include "lib/model/args.h"

/* So that the comparison stays within the padding, wherever the text ends. */
#define MAX_PREDICTED_KEY_BYTES (JSON_PADDING_BYTES - 2)

static void read_items(struct json_scanner *scanner, struct event_buffer *event_buffer,
		       arg_path path);
/* The first key is predicted from `id`. */
static void read_members(struct json_scanner *scanner, struct event_buffer *event_buffer,
			 arg_path path, uint32_t id);

/* `text` points into the scanned JSON, and is changed to its redacted form. */
ALWAYS_INLINE void append_unescaped_string(struct event_buffer *event_buffer, uint32_t key,
					   struct str *text)
{
	uint32_t shared = catalog_share_padded_string(event_buffer->catalog, text);

	if (shared)
		arg_append(&event_buffer->events,
			   (struct arg){ .type = ARG_STRING, .key = key, .shared = shared });
	else
		arg_append(&event_buffer->events,
			   (struct arg){ .type = ARG_STRING, .key = key, .text = *text });
}

/* Returns the value's text if it is a string. */
ALWAYS_INLINE struct str read_value(struct json_scanner *scanner, struct event_buffer *event_buffer,
				    uint32_t key, arg_path path)
{
	struct buffer *out = &event_buffer->events;
	struct arg arg = { .key = key };
	char first = json_peek(scanner);

	if (unlikely(path == ARG_PATH_SECRET) && first != 't' && first != 'f' && first != 'n') {
		json_skip(scanner);
		arg_append(
			out,
			(struct arg){ .type = ARG_STRING, .key = key, .text = STR(REDACTED_TEXT) });
	} else if (first == '"') {
		struct json_string string = json_string(scanner);

		arg.type = ARG_STRING;
		arg.text = json_text(string, &event_buffer->scratch);
		if (string.encoded) {
			arg.text = catalog_redact_text(event_buffer->catalog, arg.text);
			arg_append(out, arg);
		} else {
			append_unescaped_string(event_buffer, key, &arg.text);
		}
	} else if (json_starts_number(first)) {
		struct json_number number = json_number(scanner);

		if (likely(number.is_integer))
			arg_append(out, (struct arg){ .type = ARG_INTEGER,
						      .key = key,
						      .integer = number.integer });
		else
			arg_append(
				out,
				(struct arg){ .type = ARG_NUMBER, .key = key, .text = number.raw });
	} else if (first == '{' || first == '[') {
		arg.type = first == '{' ? ARG_OBJECT : ARG_ARRAY;
		arg_append(out, arg);
		if (first == '{')
			read_members(scanner, event_buffer, path,
				     key ? key + CATALOG_NEXT_KEYS / 2 : 0);
		else
			read_items(scanner, event_buffer, path);
		arg_append(out, (struct arg){ .type = ARG_END });
	} else {
		json_literal(scanner);
		arg.type = first == 't' ? ARG_TRUE : first == 'f' ? ARG_FALSE : ARG_NULL;
		arg_append(out, arg);
	}
	return arg.text;
}

static void read_items(struct json_scanner *scanner, struct event_buffer *event_buffer,
		       arg_path path)
{
	struct catalog *catalog = event_buffer->catalog;
	struct str label = { 0 }; /* the previous item, which may name this one */

	JSON_EACH_ITEM(scanner)
		label = read_value(scanner, event_buffer, 0,
				   redactor_item(catalog->redactor, path, label));
}

/* Takes a key and its colon, as json_key_at() does, and replaces `id` with the key's. Keys mostly
 * come in the same order, so the one that followed `id` last time is tried first. That saves 4% of
 * the CPU time for Chromium's recording, though few instructions. */
ALWAYS_INLINE const char *take_key(struct json_scanner *scanner, const char *at,
				   struct event_buffer *event_buffer, uint32_t *id)
{
	struct catalog *catalog = event_buffer->catalog;
	struct recent_text *predicted = &catalog->next_keys[*id % CATALOG_NEXT_KEYS];
	struct json_string key = { { at + 1, predicted->len }, false };

	if (likely(*at == '"' && predicted->len <= MAX_PREDICTED_KEY_BYTES &&
		   catalog_cache_matches(catalog, predicted, key.raw) &&
		   *str_end(key.raw) == '"')) {
		*id = predicted->id;
		return json_past_colon(scanner, str_end(key.raw) + 1);
	}
	if (!(at = json_key_at(scanner, at, &key)))
		return NULL;
	*id = json_text_id(event_buffer, key);
	if (!key.encoded && catalog_cache_slot(catalog, key.raw)->id == *id)
		*predicted = *catalog_cache_slot(catalog, key.raw);
	return at;
}

/* Takes any value, and returns its text if it is a string. */
static struct str take_text(struct json_scanner *scanner, struct buffer *scratch)
{
	if (json_peek(scanner) == '"')
		return json_text(json_string(scanner), scratch);
	json_skip(scanner);
	return STR("");
}

/* Reads all members of an object, starting at its first key, and combines their flags. */
static unsigned collect_sibling_flags(struct json_scanner *scanner, struct redactor *redactor)
{
	struct buffer key_scratch = { 0 }, scratch[2] = { 0 };
	struct str before = STR("");
	struct json_string key;
	unsigned sibling_flags = 0;

	for (size_t i = 0; json_key(scanner, &key); i++) {
		char first = json_peek(scanner);
		bool is_last = scanner->depth > REDACTOR_MAX_SIBLING_DEPTH &&
			       (first == '{' || first == '[');
		struct str text = is_last ? STR("") : take_text(scanner, &scratch[i % 2]);

		if (text.len || before.len)
			sibling_flags |= redactor->sibling_flags_of(
				redactor, json_text(key, &key_scratch), text, before);
		before = text;
		if (is_last || !json_continue(scanner, '}'))
			break;
	}
	if (key_scratch.data || scratch[0].data || scratch[1].data) {
		buffer_free(&key_scratch);
		buffer_free(&scratch[0]);
		buffer_free(&scratch[1]);
	}
	return sibling_flags;
}

/* The object being read. */
struct object {
	const char *first_key;
	unsigned sibling_flags;
};

/* Decides whether the value at `scanner` is secret, by the other members of its object: {"value":
 * "a=1", "name": "Cookie"}. It looks ahead, because reading the value could put it in the
 * catalog. */
static NOINLINE arg_path resolve_path(struct json_scanner scanner,
				      struct event_buffer *event_buffer, struct object *object,
				      uint32_t key, arg_path path)
{
	struct redactor *redactor = event_buffer->catalog->redactor;
	struct str text =
		*scanner.at == '"' ? take_text(&scanner, &event_buffer->scratch) : STR("");

	if (object->sibling_flags == REDACTOR_SIBLINGS_UNREAD && !scanner.error) {
		scanner.at = object->first_key;
		object->sibling_flags = collect_sibling_flags(&scanner, redactor);
	}
	/* If the object is cut short, the missing part may name a secret. */
	return scanner.error
		       ? ARG_PATH_SECRET
		       : redactor_resolve(redactor, path, catalog_text(event_buffer->catalog, key),
					  text, object->sibling_flags);
}

static void read_members(struct json_scanner *scanner, struct event_buffer *event_buffer,
			 arg_path path, uint32_t id)
{
	struct catalog *catalog = event_buffer->catalog;

	if (!json_enter(scanner, '{', '}'))
		return;

	struct object object = { scanner->at, REDACTOR_SIBLINGS_UNREAD };

	for (const char *at = scanner->at; at;) {

		if (!(at = take_key(scanner, at, event_buffer, &id)))
			return;

		arg_path inner = catalog_redact_key(catalog, path, id);

		scanner->at = at;
		if (unlikely(arg_path_is_unsure(inner)))
			inner = resolve_path(*scanner, event_buffer, &object, id, inner);
		read_value(scanner, event_buffer, id, inner);
		at = json_continue_at(scanner, scanner->at, '}');
	}
}

/* For args that are not an object. Not inlined, since that would slow down the common case. */
static NOINLINE void read_lone_value(struct json_scanner *scanner,
				     struct event_buffer *event_buffer)
{
	size_t start = event_buffer->events.len;

	read_value(scanner, event_buffer, catalog_add_own_text(event_buffer->catalog, STR("args")),
		   ARG_PATH_TOP);

	const char *at = event_buffer->events.data + start;
	struct arg arg = arg_take_whole(NULL, &at);

	if (arg.type == ARG_NULL || (arg.type == ARG_ARRAY && !arg.text.len))
		event_buffer->events.len = start;
}

void json_read_args(struct json_scanner *scanner, struct event_buffer *event_buffer)
{
	if (likely(json_peek(scanner) == '{'))
		read_members(scanner, event_buffer, ARG_PATH_TOP, 0);
	else
		read_lone_value(scanner, event_buffer);
}

void json_read_args_from(struct buffer *json, struct event_buffer *event_buffer,
			 struct buffer *args)
{
	struct json_scanner scanner = json_scan_buffer(json);
	size_t start = event_buffer->events.len;

	json_read_args(&scanner, event_buffer);
	if (!scanner.error)
		buffer_append_str(args, str_after(buffer_str(&event_buffer->events), start));
	event_buffer->events.len = start;
}
