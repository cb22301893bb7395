#include "lib/read/chrome/stacks.h"

#include "lib/json/quote.h"
#include "lib/model/args.h"
#include "lib/read/json_args.h"

bool chrome_read_stack_frame(struct chrome_tables *tables, struct json_string id,
			     struct json_scanner *scanner)
{
	struct read_context *context = tables->origin->context;
	struct chrome_scalar name = { .text.raw = STR("") }, category = name, parent = name, other;
	struct call_tree *tree = &tables->stack_frames;
	struct json_string key;

	JSON_EACH_MEMBER(scanner, key)
		chrome_scan_scalar(scanner, str_is(key.raw, "name")       ? &name
					    : str_is(key.raw, "category") ? &category
					    : str_is(key.raw, "parent")   ? &parent
									  : &other);
	if (scanner->error)
		return true;

	struct call_site site = { .name = json_text(name.text, &context->event_buffer->scratch),
				  .file = json_text(category.text, &context->args) };

	return call_tree_define(tree, chrome_frame_id(id), site, CALL_WORK) &&
	       (!parent.text.raw.len ||
		call_tree_link(tree, chrome_frame_id(id), chrome_frame_id(parent.text)));
}

/* Appends a JSON array. False if the document has no such frame. */
static bool append_callers(struct chrome_tables *tables, struct json_string id, struct buffer *json)
{
	struct catalog *catalog = origin_catalog(tables->origin);
	struct buffer *stack = &tables->origin->context->args;

	if (call_tree_stack(&tables->stack_frames, chrome_frame_id(id), stack) == CALL_UNDEFINED)
		return false;
	for (const char *at = stack->data; at < stack->data + stack->len;) {
		buffer_append_str(json, at == stack->data ? STR("[") : STR(","));
		json_append_quoted(
			json,
			catalog_text(catalog,
				     catalog_frame(catalog, (uint32_t)take_varint(&at)).name));
	}
	buffer_append_str(json, STR("]"));
	return true;
}

/* Goes through JSON, so that the stack is redacted like other args. */
static void append_stack(struct chrome_tables *tables, const struct chrome_fields *fields,
			 const char *key, enum chrome_field frame, enum chrome_field list)
{
	struct event_buffer *event_buffer = tables->origin->context->event_buffer;
	struct buffer json = { 0 };

	if (!(fields->present & (1u << frame | 1u << list)))
		return;

	struct str args = str_after(buffer_str(&event_buffer->events),
				    fields->event_offset + sizeof(struct event));
	bool is_taken = args_find(event_buffer->catalog, args,
				  catalog_add_own_text(event_buffer->catalog, str_of(key)))
				.type != ARG_END;

	buffer_format(&json, "{\"%s%s\":", is_taken ? "event_" : "", key);
	if (fields->present & 1u << list) {
		buffer_append_str(&json, fields->stacks_json[list - FIELD_STACK]);
	} else if (!append_callers(tables, fields->scalars[frame].text, &json)) {
		tables->origin->counts->reasons[REASON_UNKNOWN_NODE]++;
		buffer_free(&json);
		return;
	}
	buffer_append_str(&json, STR("}"));

	struct json_scanner scanner = json_scan_buffer(&json);

	json_read_args(&scanner, event_buffer);
	buffer_free(&json);
}

bool chrome_append_stacks(struct chrome_tables *tables, const struct chrome_fields *fields,
			  char phase)
{
	bool is_end = phase == 'E' || phase == 'e' || phase == 'F';

	if (fields->present & (1u << FIELD_SF | 1u << FIELD_ESF) &&
	    tables->stack_frames_may_follow && tables->slices_await_frames)
		return false;
	append_stack(tables, fields, is_end ? "end_stack" : "stack", FIELD_SF, FIELD_STACK);
	append_stack(tables, fields, "end_stack", FIELD_ESF, FIELD_ESTACK);
	return true;
}
