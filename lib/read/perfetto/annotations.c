/* Spells an event's annotations as JSON, which becomes args as any other does. */
#include <inttypes.h>

#include "lib/json/quote.h"
#include "lib/read/json_args.h"
#include "lib/read/perfetto/trace.h"

static void append_entries(struct perfetto_trace *trace, const ProtobufCBinaryData *entries,
			   size_t count, bool has_keys, unsigned depth);

static const Pf__Annotation *unpack(struct perfetto_trace *trace, ProtobufCBinaryData bytes)
{
	static const Pf__Annotation empty = PF__ANNOTATION__INIT;
	const Pf__Annotation *annotation =
		pf__annotation__unpack(&trace->allocator, bytes.len, bytes.data);

	return annotation ? annotation : &empty;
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

static void append_value(struct perfetto_trace *trace, const Pf__Annotation *value, unsigned depth)
{
	struct buffer *json = &trace->json;
	struct str text = str_of_bytes(value->string_value);

	if (value->has_string_value && trace->is_ours &&
	    (str_is(text, "null") || str_is(text, "{}") || str_is(text, "[]")))
		buffer_append_str(json, text);
	else if (value->has_string_value)
		json_append_quoted(json, text);
	else if (value->has_int_value)
		json_append_scaled(json, value->int_value, 0);
	else if (value->has_bool_value)
		buffer_append_str(json, value->bool_value ? STR("true") : STR("false"));
	else if (value->has_double_value)
		json_append_double(json, value->double_value);
	else if (value->has_uint_value)
		buffer_format(json, "%" PRIu64, value->uint_value);
	else if (value->has_pointer_value)
		buffer_format(json, "\"0x%" PRIx64 "\"", value->pointer_value);
	else if (value->has_string_value_iid)
		json_append_quoted(
			json, interned_text(trace, INTERNED_ARG_TEXT, value->string_value_iid));
	else if (value->has_json_value)
		append_json(trace, str_of_bytes(value->json_value), depth);
	else if (depth >= JSON_MAX_DEPTH)
		buffer_append_str(json, STR("\"(nested too deep)\""));
	else if (value->n_dict_entries)
		append_entries(trace, value->dict_entries, value->n_dict_entries, true, depth + 1);
	else if (value->n_array_values)
		append_entries(trace, value->array_values, value->n_array_values, false, depth + 1);
	else
		buffer_append_str(json, STR("null"));
}

static void append_key(struct perfetto_trace *trace, const Pf__Annotation *entry)
{
	json_append_quoted(&trace->json, entry->has_name ? str_of_bytes(entry->name)
							 : interned_text(trace, INTERNED_ARG_KEY,
									 entry->name_iid));
	buffer_append_str(&trace->json, STR(":"));
}

static void append_entries(struct perfetto_trace *trace, const ProtobufCBinaryData *entries,
			   size_t count, bool has_keys, unsigned depth)
{
	for (size_t i = 0; i < count; i++) {
		const Pf__Annotation *entry = unpack(trace, entries[i]);

		buffer_append_str(&trace->json, i ? STR(",") : has_keys ? STR("{") : STR("["));
		if (has_keys)
			append_key(trace, entry);
		append_value(trace, entry, depth);
	}
	buffer_append_str(&trace->json, has_keys ? STR("}") : STR("]"));
}

static struct piece read_piece(struct perfetto_trace *trace, const Pf__Annotation *marks)
{
	struct piece piece = { .began_ns = trace->ts_ns };

	for (size_t i = 0; i < marks->n_dict_entries; i++) {
		const Pf__Annotation *mark = unpack(trace, marks->dict_entries[i]);
		struct str name = str_of_bytes(mark->name);

		piece.continues |= str_is(name, "continues");
		piece.continued |= str_is(name, "continued");
		if (str_is(name, "id"))
			piece.id = (uint64_t)mark->int_value;
		if (str_is(name, "began_ns") && mark->int_value > -EVENT_MAX_NS / 4)
			piece.began_ns = MIN(mark->int_value, trace->ts_ns);
	}
	return piece;
}

struct piece perfetto_read_annotations(struct perfetto_trace *trace, const Pf__TrackEvent *event)
{
	struct piece piece = { 0 };

	trace->json.len = trace->args.len = 0;
	for (size_t i = 0; i < event->n_annotations; i++) {
		const Pf__Annotation *entry = unpack(trace, event->annotations[i]);

		/* A sender's own key of this name is interned. */
		if (trace->is_ours && str_is(str_of_bytes(entry->name), "traced")) {
			piece = read_piece(trace, entry);
			continue;
		}
		buffer_append_str(&trace->json, trace->json.len ? STR(",") : STR("{"));
		append_key(trace, entry);
		append_value(trace, entry, 1);
	}
	if (trace->json.len) {
		buffer_append_str(&trace->json, STR("}"));
		json_read_args_from(&trace->json, trace->origin->context->batch, &trace->args);
	}
	return piece;
}
