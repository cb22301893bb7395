/* Spells an event's annotations as JSON, which becomes args as any other does. */
#include <inttypes.h>

#include "lib/json/quote.h"
#include "lib/read/json_args.h"
#include "lib/read/perfetto/trace.h"
#include "lib/read/perfetto/wire_field.h"

#define VARINT(field) WIRE_TAG(ANNOTATION_##field, WIRE_VARINT)
#define BYTES(field) WIRE_TAG(ANNOTATION_##field, WIRE_BYTES)

struct annotation {
	struct wire_field key, value; /* of a container, its last entry; zero if there is none */
	struct str whole;
};

static void append_entries(struct perfetto_trace *trace, const struct annotation *container,
			   unsigned depth);

static bool is_value(uint64_t tag)
{
	uint64_t field = tag >> 3;

	return (field >= ANNOTATION_BOOL && field <= ANNOTATION_POINTER) ||
	       field == ANNOTATION_JSON || field == ANNOTATION_DICT_ENTRY ||
	       field == ANNOTATION_ARRAY_VALUE || field == ANNOTATION_STRING_IID;
}

/* One that is not valid protobuf has neither key nor value. */
static struct annotation unpack(struct str bytes)
{
	struct annotation annotation = { .whole = bytes };
	struct wire wire = wire_of(bytes);

	while (wire.at < wire.end) {
		struct wire_field field = wire_field(&wire);

		if (field.tag == VARINT(NAME_IID) || field.tag == BYTES(NAME))
			annotation.key = field;
		else if (is_value(field.tag))
			annotation.value = field;
	}
	return wire.failed ? (struct annotation){ 0 } : annotation;
}

/* Takes the container's next entry. `entries` starts as the wire of its whole. */
static bool take_entry(const struct annotation *container, struct wire *entries,
		       struct annotation *entry)
{
	while (entries->at < entries->end) {
		struct wire_field field = wire_field(entries);

		if (field.tag == container->value.tag) {
			*entry = unpack(field.bytes);
			return true;
		}
	}
	return false;
}

static struct str interned_text(const struct perfetto_trace *trace, enum interned_table table,
				uint64_t iid)
{
	return catalog_text(origin_catalog(trace->origin), perfetto_interned(trace, table, iid));
}

static void append_json(struct perfetto_trace *trace, struct str text, unsigned depth)
{
	trace->text.len = 0;
	buffer_append_str(&trace->text, text);

	struct json_scanner scanner = json_scan_buffer(&trace->text);

	scanner.depth = depth;
	json_skip(&scanner);
	if (scanner.error)
		json_append_quoted(&trace->json, text);
	else
		buffer_append_str(&trace->json, str_between(trace->text.data, scanner.at));
}

static void append_value(struct perfetto_trace *trace, const struct annotation *annotation,
			 unsigned depth)
{
	struct buffer *json = &trace->json;
	struct str text = annotation->value.bytes;
	uint64_t number = annotation->value.number;
	double real;

	switch (annotation->value.tag) {
	case BYTES(STRING):
		if (trace->is_ours &&
		    (str_is(text, "null") || str_is(text, "{}") || str_is(text, "[]")))
			buffer_append_str(json, text);
		else
			json_append_quoted(json, text);
		break;
	case VARINT(STRING_IID):
		json_append_quoted(json, interned_text(trace, INTERNED_ARG_TEXT, number));
		break;
	case VARINT(INT):
		json_append_scaled(json, (int64_t)number, 0);
		break;
	case VARINT(BOOL):
		buffer_append_str(json, number ? STR("true") : STR("false"));
		break;
	case WIRE_TAG(ANNOTATION_DOUBLE, WIRE_FIXED64):
		memcpy(&real, &number, sizeof(real));
		json_append_double(json, real);
		break;
	case VARINT(UINT):
		buffer_commit(json, put_unsigned(buffer_room(json, DECIMAL_MAX_BYTES), number));
		break;
	case VARINT(POINTER):
		buffer_format(json, "\"0x%" PRIx64 "\"", number);
		break;
	case BYTES(JSON):
		append_json(trace, text, depth);
		break;
	case BYTES(DICT_ENTRY):
	case BYTES(ARRAY_VALUE):
		if (depth >= JSON_MAX_DEPTH)
			buffer_append_str(json, STR("\"(nested too deep)\""));
		else
			append_entries(trace, annotation, depth + 1);
		break;
	default:
		buffer_append_str(json, STR("null"));
	}
}

static void append_key(struct perfetto_trace *trace, const struct annotation *entry)
{
	json_append_quoted(&trace->json,
			   entry->key.tag == BYTES(NAME)
				   ? entry->key.bytes
				   : interned_text(trace, INTERNED_ARG_KEY, entry->key.number));
	buffer_append_str(&trace->json, STR(":"));
}

static void append_entries(struct perfetto_trace *trace, const struct annotation *container,
			   unsigned depth)
{
	bool has_keys = container->value.tag == BYTES(DICT_ENTRY);
	struct wire entries = wire_of(container->whole);
	struct annotation entry;

	for (const char *before = has_keys ? "{" : "["; take_entry(container, &entries, &entry);
	     before = ",") {
		buffer_append(&trace->json, before, 1);
		if (has_keys)
			append_key(trace, &entry);
		append_value(trace, &entry, depth);
	}
	buffer_append(&trace->json, has_keys ? "}" : "]", 1);
}

static struct piece read_piece(struct perfetto_trace *trace, const struct annotation *marks)
{
	struct piece piece = { .began_ns = trace->ts_ns };
	struct wire entries = wire_of(marks->whole);

	for (struct annotation mark; take_entry(marks, &entries, &mark);) {
		struct str name = mark.key.bytes;
		int64_t number = (int64_t)mark.value.number;

		piece.continues |= str_is(name, "continues");
		piece.continued |= str_is(name, "continued");
		if (str_is(name, "id"))
			piece.id = (uint64_t)number;
		if (str_is(name, "began_ns") && number > -EVENT_MAX_NS / 4)
			piece.began_ns = MIN(number, trace->ts_ns);
	}
	return piece;
}

struct piece perfetto_read_annotations(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	struct piece piece = { 0 };

	trace->json.len = trace->args.len = 0;
	for (size_t i = 0; i < event->n_annotations; i++) {
		struct annotation entry = unpack(str_of_bytes(event->annotations[i]));

		/* A sender's own key of this name is interned. */
		if (trace->is_ours && str_is(entry.key.bytes, "traced")) {
			piece = read_piece(trace, &entry);
			continue;
		}
		buffer_append(&trace->json, trace->json.len ? "," : "{", 1);
		append_key(trace, &entry);
		append_value(trace, &entry, 1);
	}
	if (trace->json.len) {
		buffer_append_str(&trace->json, STR("}"));
		json_read_args_from(&trace->json, trace->origin->context->batch, &trace->args);
	}
	return piece;
}
