#include "lib/read/json_args.h"

#include "lib/model/args.h"

/* Longer than any header's name. */
#define MAX_LABEL_BYTES 40

static void read_entries(struct json_scanner *scanner, struct batch *batch, enum arg_type type,
			 screen_place place);

bool text_labels_a_secret(struct catalog *catalog, struct str text)
{
	bool plain;

	return text.len <= MAX_LABEL_BYTES &&
	       catalog->screen->descend(catalog->screen, SCREEN_ELSEWHERE, text, &plain) ==
		       SCREEN_SECRET;
}

/* Returns its text if it is a string. */
ALWAYS_INLINE struct str read_value(struct json_scanner *scanner, struct batch *batch, uint32_t key,
				    screen_place place)
{
	struct buffer *out = &batch->events;
	struct arg arg = { .key = key };
	char first = json_peek(scanner);

	if (unlikely(place == SCREEN_SECRET) && first != 't' && first != 'f' && first != 'n') {
		json_skip(scanner);
		arg_append(out, (struct arg){ .type = ARG_STRING,
					      .key = key,
					      .text = STR(SCREEN_REPLACEMENT) });
	} else if (first == '"') {
		arg.type = ARG_STRING;
		arg.text = catalog_screen_text(batch->catalog,
					       json_text(json_string(scanner), &batch->scratch));
		arg_append(out, arg);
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
		read_entries(scanner, batch, arg.type, place);
		arg_append(out, (struct arg){ .type = ARG_END });
	} else {
		json_literal(scanner);
		arg.type = first == 't' ? ARG_TRUE : first == 'f' ? ARG_FALSE : ARG_NULL;
		arg_append(out, arg);
	}
	return arg.text;
}

static void read_entries(struct json_scanner *scanner, struct batch *batch, enum arg_type type,
			 screen_place place)
{
	struct catalog *catalog = batch->catalog;
	struct str label = { 0 }; /* the value before, if that may name this one */
	struct json_string key;

	if (type == ARG_ARRAY) {
		JSON_EACH_ITEM(scanner)
			label = read_value(scanner, batch, 0,
					   label.len && catalog->screen &&
							   text_labels_a_secret(catalog, label)
						   ? SCREEN_SECRET
						   : place);
		return;
	}
	JSON_EACH_MEMBER(scanner, key) {
		bool labelled = label.len && str_is(key.raw, "value") && catalog->screen &&
				text_labels_a_secret(catalog, label);
		uint32_t id = json_text_id(batch, key);

		label = read_value(scanner, batch, id,
				   unlikely(labelled) ? SCREEN_SECRET
						      : catalog_screen_key(catalog, place, id));
	}
}

void json_read_args(struct json_scanner *scanner, struct batch *batch)
{
	if (likely(json_peek(scanner) == '{')) {
		read_entries(scanner, batch, ARG_OBJECT, SCREEN_TOP);
		return;
	}

	size_t start = batch->events.len;

	read_value(scanner, batch, catalog_add_own_text(batch->catalog, STR("args")), SCREEN_TOP);

	const char *at = batch->events.data + start;
	struct arg arg = arg_take_whole(&at);

	if (arg.type == ARG_NULL || (arg.type == ARG_ARRAY && !arg.text.len))
		batch->events.len = start;
}

void json_read_args_into(struct json_scanner *scanner, struct batch *batch, struct buffer *args)
{
	size_t start = batch->events.len;

	json_read_args(scanner, batch);
	if (!scanner->error)
		buffer_append_str(args, str_after(buffer_str(&batch->events), start));
	batch->events.len = start;
}

void json_read_args_from(struct buffer *json, struct batch *batch, struct buffer *args)
{
	struct json_scanner scanner = json_scan_buffer(json);

	json_read_args_into(&scanner, batch, args);
}
