#include "lib/read/json_args.h"

#include "lib/model/args.h"

static void read_entries(struct json_scanner *scanner, struct batch *batch, enum arg_type type);

ALWAYS_INLINE void read_value(struct json_scanner *scanner, struct batch *batch, uint32_t key)
{
	struct buffer *out = &batch->events;
	char first = json_peek(scanner);

	if (first == '"') {
		struct str text = json_text(json_string(scanner), &batch->scratch);

		arg_append(out, (struct arg){ .type = ARG_STRING, .key = key, .text = text });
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
		enum arg_type type = first == '{' ? ARG_OBJECT : ARG_ARRAY;

		arg_append(out, (struct arg){ .type = type, .key = key });
		read_entries(scanner, batch, type);
		arg_append(out, (struct arg){ .type = ARG_END });
	} else {
		json_literal(scanner);
		arg_append(out, (struct arg){ .type = first == 't'   ? ARG_TRUE
						      : first == 'f' ? ARG_FALSE
								     : ARG_NULL,
					      .key = key });
	}
}

static void read_entries(struct json_scanner *scanner, struct batch *batch, enum arg_type type)
{
	struct json_string key;

	if (type == ARG_ARRAY) {
		JSON_EACH_ITEM(scanner)
			read_value(scanner, batch, 0);
		return;
	}
	JSON_EACH_MEMBER(scanner, key)
		read_value(scanner, batch,
			   catalog_add_text(batch->catalog, json_text(key, &batch->scratch)));
}

void json_read_args(struct json_scanner *scanner, struct batch *batch)
{
	if (likely(json_peek(scanner) == '{')) {
		read_entries(scanner, batch, ARG_OBJECT);
		return;
	}

	size_t start = batch->events.len;

	read_value(scanner, batch, catalog_add_text(batch->catalog, STR("args")));

	const char *at = batch->events.data + start;
	struct arg arg = arg_take_whole(&at);

	if (arg.type == ARG_NULL || (arg.type == ARG_ARRAY && !arg.text.len))
		batch->events.len = start;
}
