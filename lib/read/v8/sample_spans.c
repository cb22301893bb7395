#include "lib/read/v8/sample_spans.h"

#include "lib/model/args.h"
#include "lib/model/saved_span.h"
#include "lib/model/span_args.h"
#include "lib/read/json_args.h"

static size_t count_of(const struct sample_spans *spans)
{
	return spans->ends.len / sizeof(uint32_t);
}

static void append_fields(struct buffer *out, const struct catalog *catalog,
			  const struct event *event)
{
	struct span_args found;

	if (!span_args_read(catalog, span_keys_of(catalog), event, &found) ||
	    !(found.span.flags & SPAN_TRACE_ID_IN_ARGS)) {
		buffer_append_str(out, SAMPLE_NO_SPAN_FIELDS);
		return;
	}

	uint32_t key =
		found.trace_name.len ? catalog_find_text(catalog, STR(SAVED_SPAN_TRACE_KEY)) : 0;
	struct arg saved = key ? args_find(catalog, event_args(event), key) : (struct arg){ 0 };

	if (saved.type == ARG_STRING)
		trace_id_parse(saved.text, &found.span.trace_id);
	sample_fields_append(out, &found.span, found.trace_name);
}

/* The ids are read as an event's args are, so that they mean the same and are redacted alike. */
static void read_span(struct sample_spans *spans, struct json_scanner *scanner,
		      struct event_buffer *event_buffer)
{
	struct buffer *events = &event_buffer->events;
	size_t start = events->len;

	buffer_append_str(events, STR_OF_VALUE((struct event){ 0 }));
	json_read_args(scanner, event_buffer);

	struct event *event = (struct event *)(events->data + start);

	event->args_bytes = (uint32_t)(events->len - start - sizeof(*event));
	if (!scanner->error)
		append_fields(&spans->fields, event_buffer->catalog, event);
	events->len = start;
	buffer_append_str(&spans->ends, STR_OF_VALUE((uint32_t){ (uint32_t)spans->fields.len }));
}

static const char *read_spans(struct sample_spans *spans, struct origin *origin,
			      const char *text_end, struct document *document)
{
	static const char not_objects[] = "a profile's \"spans\" must be an array of objects";
	struct json_scanner scanner = json_scan(spans->spans_at, text_end);

	JSON_EACH_ITEM(&scanner) {
		if (json_peek(&scanner) != '{')
			return not_objects;
		read_span(spans, &scanner, origin->context->event_buffer);
		if (spans->fields.len + spans->ends.len > SAMPLE_SPANS_MAX_BYTES)
			return "a profile has too many \"spans\"; send it in chunks";
		document_progress(document, scanner.at);
	}
	return scanner.error ? not_objects : NULL;
}

/* False if the value is no index. */
static bool take_index(const struct sample_spans *spans, struct json_scanner *scanner,
		       struct str *fields)
{
	*fields = STR("");
	if (json_peek(scanner) == 'n') {
		json_literal(scanner);
		return true;
	}

	struct json_number number = json_number(scanner);

	if (!number.is_integer || number.integer < -1 || number.integer >= (int64_t)count_of(spans))
		return false;
	if (number.integer < 0) {
		*fields = SAMPLE_NO_SPAN_FIELDS;
		return true;
	}

	const uint32_t *end = (const uint32_t *)spans->ends.data + number.integer;

	*fields = str_between(spans->fields.data + (number.integer ? end[-1] : 0),
			      spans->fields.data + *end);
	return true;
}

static const char *check_indexes(const struct sample_spans *spans, struct json_scanner scanner,
				 size_t sample_count, struct document *document)
{
	size_t count = 0;
	struct str fields;

	JSON_EACH_ITEM(&scanner) {
		if (!take_index(spans, &scanner, &fields))
			return "each item of \"sampleSpans\" must be an index into \"spans\", or -1";
		count++;
		document_progress(document, scanner.at);
	}
	return scanner.error || count != sample_count
		       ? "\"sampleSpans\" must be an array with one item for each sample"
		       : NULL;
}

const char *sample_spans_open(struct sample_spans *spans, struct origin *origin,
			      const char *text_end, size_t sample_count, struct document *document)
{
	if (!spans->indexes_at)
		return NULL;

	const char *problem =
		spans->spans_at ? read_spans(spans, origin, text_end, document) : NULL;

	spans->indexes = json_scan(spans->indexes_at, text_end);
	if (!problem)
		problem = check_indexes(spans, spans->indexes, sample_count, document);
	spans->is_open = !problem && json_enter(&spans->indexes, '[', ']');
	return problem;
}

struct str sample_spans_next(struct sample_spans *spans)
{
	struct str fields;

	take_index(spans, &spans->indexes, &fields);
	json_continue(&spans->indexes, ']');
	return fields;
}

void sample_spans_free(struct sample_spans *spans)
{
	buffer_free(&spans->fields);
	buffer_free(&spans->ends);
}
