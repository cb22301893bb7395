#include "lib/read/span_builder.h"

#include <strings.h>

#include "lib/json/skipper.h"
#include "lib/otlp/build.h"
#include "lib/read/otlp/request.h"

#define MAX_RECENT_SPANS 65536
/* The end of a malformed span is looked for this far. Without one, its list is given up. */
#define MAX_MALFORMED_BYTES (64 * KiB)

/* `scanner` has failed inside the span, and `before` is at its start. */
static void skip_malformed(struct span_builder *builder, struct json_scanner *scanner,
			   struct json_scanner before)
{
	struct json_skipper skipper = { 0 };
	struct buffer *copy = &builder->text;

	copy->len = 0;
	buffer_append(copy, before.at, MIN((size_t)(before.end - before.at), MAX_MALFORMED_BYTES));

	struct json_scanner padded = json_scan_buffer(copy);

	before.at += json_skipper_run(&skipper, padded.at, padded.end, true) - padded.at;
	if (!skipper.done)
		return;
	builder->problem = json_error_text(scanner->error);
	*scanner = before;
}

bool span_builder_begin(struct span_builder *builder, struct json_scanner *scanner,
			const char *const *keys, const char **found)
{
	builder->problem = json_peek(scanner) == '{' ? NULL : "a span is not an object";
	builder->at = scanner->at;
	builder->context = (struct span_context){ 0 };
	builder->start_ns = builder->dur_ns = 0;
	builder->name.len = builder->scope_name.len = builder->scope_version.len = 0;
	builder->status_message.len = builder->fields.len = 0;

	struct json_scanner before = *scanner;

	document_find(builder->document, scanner, keys, found);
	if (scanner->error && scanner->error != JSON_INCOMPLETE && *before.at == '{')
		skip_malformed(builder, scanner, before);
	document_progress(builder->document, scanner->at);
	return !scanner->error;
}

struct json_scanner span_builder_scan(const struct span_builder *builder, const char *at,
				      char bracket)
{
	static const char empty[][2 + 1 + JSON_PADDING_BYTES] = { "[]", "{}" };

	return at ? document_scan_at(builder->document, at)
		  : json_scan(empty[bracket == '{'], empty[bracket == '{'] + 2);
}

void span_builder_check(struct span_builder *builder, const struct json_scanner *scanner)
{
	if (scanner->error && !builder->problem)
		builder->problem = json_error_text(scanner->error);
}

struct str span_builder_text(struct span_builder *builder, const char *at, struct buffer *into)
{
	struct json_scanner scanner = document_scan_at(builder->document, at);

	into->len = 0;
	if (at && *at == '"') {
		json_append_text(into, json_string(&scanner));
	} else if (at && *at != 'n') {
		json_skip(&scanner);
		buffer_append_str(into, scanner.error ? STR("") : str_between(at, scanner.at));
	}
	span_builder_check(builder, &scanner);
	return buffer_str(into);
}

/* Fills `bytes` from its end. */
static bool parse_id(struct str text, uint8_t *bytes, size_t size)
{
	if (text.len > 2 * size)
		return false;
	for (size_t i = 0; i < text.len; i++) {
		int digit = hex_digit(text.data[text.len - 1 - i]);

		if (digit < 0)
			return false;
		bytes[size - 1 - i / 2] |= (uint8_t)(digit << (i % 2 * 4));
	}
	return true;
}

bool span_builder_trace_id(struct span_builder *builder, const char *at, struct trace_id *id,
			   uint16_t *flags)
{
	struct str text = span_builder_text(builder, at, &builder->text);

	*id = (struct trace_id){ 0 };
	if (!parse_id(text, (uint8_t *)id, sizeof(*id)))
		*id = (struct trace_id){ { hash_str(text, 1), hash_str(text, 2) | 1 } };
	else if (text.len <= SPAN_ID_DIGITS)
		*flags |= SPAN_SHORT_TRACE_ID;
	return id->halves[0] || id->halves[1];
}

uint64_t span_builder_span_id(struct span_builder *builder, const char *at)
{
	struct str text = span_builder_text(builder, at, &builder->text);
	uint64_t id = 0;

	return parse_id(text, (uint8_t *)&id, sizeof(id)) ? id : hash_str(text, 0) | 1;
}

int64_t span_builder_integer(struct span_builder *builder, const char *at)
{
	int64_t integer;

	return decimal_to_integer(span_builder_text(builder, at, &builder->text), &integer)
		       ? integer
		       : 0;
}

bool span_builder_time(struct span_builder *builder, const char *at, int64_t *ns)
{
	return json_number_scaled(
		(struct json_number){ .raw = span_builder_text(builder, at, &builder->text) }, 3,
		ns);
}

static void reject_unless(struct span_builder *builder, bool is_valid, const char *problem)
{
	if (!is_valid && !builder->problem)
		builder->problem = problem;
}

void span_builder_identify(struct span_builder *builder, const char *trace_id, const char *span_id,
			   const char *parent_id)
{
	struct span_context span = { .span_id = span_builder_span_id(builder, span_id),
				     .parent_id = span_builder_span_id(builder, parent_id) };
	uint16_t flags = 0;

	reject_unless(builder, span_builder_trace_id(builder, trace_id, &span.trace_id, &flags),
		      "a span has no trace id");
	reject_unless(builder, span.span_id, "a span has no span id");
	span.flags = flags;
	builder->context = span;
}

void span_builder_set_times(struct span_builder *builder, const char *start, const char *duration)
{
	reject_unless(builder, start, "a span has no start time");
	reject_unless(builder,
		      span_builder_time(builder, start, &builder->start_ns) &&
			      builder->start_ns >= 0,
		      "a span's start time is not microseconds between 1970 and 2043");
	reject_unless(builder, !duration || span_builder_time(builder, duration, &builder->dur_ns),
		      "a span's duration is not a number in range");
}

bool span_builder_is_word(struct str text, const char *word)
{
	return text.len == strlen(word) && !strncasecmp(text.data, word, text.len);
}

static bool replace(struct buffer *text, struct str value)
{
	text->len = 0;
	buffer_append_str(text, value);
	return true;
}

static bool take_count(struct span_builder *builder, unsigned field, struct str value)
{
	int64_t count;

	if (!decimal_to_integer(value, &count) || count < 0 || count > UINT32_MAX)
		return false;
	otlp_put_number(&builder->fields, field, (uint64_t)count);
	return true;
}

bool span_builder_take_tag(struct span_builder *builder, struct str key, struct str value)
{
	if (str_is(key, "w3c.tracestate")) {
		otlp_put_text(&builder->fields, OTLP_SPAN_TRACE_STATE, value);
		return true;
	}
	if (!str_starts_with(key, "otel."))
		return false;
	key = str_after(key, strlen("otel."));
	if (str_is(key, "scope.name") || str_is(key, "library.name"))
		return replace(&builder->scope_name, value);
	if (str_is(key, "scope.version") || str_is(key, "library.version"))
		return replace(&builder->scope_version, value);
	if (str_is(key, "status_description"))
		return replace(&builder->status_message, value);
	if (str_is(key, "status_code")) {
		int code = span_builder_is_word(value, "error") ? SPAN_STATUS_ERROR
			   : span_builder_is_word(value, "ok")  ? SPAN_STATUS_OK
								: SPAN_STATUS_UNSET;

		builder->context.status = (uint8_t)MAX(builder->context.status, code);
		return code || span_builder_is_word(value, "unset");
	}
	if (str_is(key, "dropped_attributes_count"))
		return take_count(builder, OTLP_SPAN_DROPPED_ATTRIBUTES, value);
	if (str_is(key, "dropped_events_count"))
		return take_count(builder, OTLP_SPAN_DROPPED_EVENTS, value);
	return str_is(key, "dropped_links_count") &&
	       take_count(builder, OTLP_SPAN_DROPPED_LINKS, value);
}

/* A span with the ids and the start of an earlier one would be dropped as a repeat. So if it is
 * another span, it gets an id of its own. */
static uint64_t distinct_id(struct span_builder *builder, struct str resource)
{
	const struct span_context *span = &builder->context;
	uint64_t key = hash_pair(hash_pair(trace_id_hash(span->trace_id), span->span_id),
				 (uint64_t)builder->start_ns);
	uint64_t content = hash_str(buffer_str(&builder->name),
				    hash_str(resource, (uint64_t)builder->dur_ns)) |
			   1;
	uint64_t earlier = map_get(&builder->contents, key);

	if (earlier)
		return earlier == content ? span->span_id : hash_pair(key, content) | 1;
	if (builder->contents.count == MAX_RECENT_SPANS)
		map_free(&builder->contents);
	map_set(&builder->contents, key, content);
	return span->span_id;
}

static void append_span(struct span_builder *builder, uint64_t span_id)
{
	struct buffer *out = &builder->request;
	struct span_context span = builder->context;
	uint64_t parent_id = span.parent_id;
	size_t start = otlp_begin(out, OTLP_SCOPE_SPANS_SPANS);

	otlp_append_bytes(out, OTLP_SPAN_TRACE_ID, STR_OF_VALUE(span.trace_id));
	otlp_append_bytes(out, OTLP_SPAN_SPAN_ID, STR_OF_VALUE(span_id));
	if (parent_id)
		otlp_append_bytes(out, OTLP_SPAN_PARENT_SPAN_ID, STR_OF_VALUE(parent_id));
	otlp_put_text(out, OTLP_SPAN_NAME, buffer_str(&builder->name));
	otlp_put_number(out, OTLP_SPAN_KIND, span.kind);
	otlp_put_fixed64(out, OTLP_SPAN_START_TIME, (uint64_t)builder->start_ns);
	otlp_put_fixed64(out, OTLP_SPAN_END_TIME,
			 (uint64_t)MAX(builder->start_ns + builder->dur_ns, 0));
	buffer_append_str(out, buffer_str(&builder->fields));
	otlp_put_status(out, span.status, buffer_str(&builder->status_message));
	otlp_put_flags(out, OTLP_SPAN_FLAGS, span.otlp_flags);
	otlp_end(out, start);
}

static struct str make_request(struct span_builder *builder, struct str resource)
{
	struct buffer *out = &builder->request;

	out->len = 0;

	size_t resource_spans = otlp_begin(out, OTLP_REQUEST_RESOURCE_SPANS);

	otlp_append_bytes(out, OTLP_RESOURCE_SPANS_RESOURCE, resource);

	size_t scope_spans = otlp_begin(out, OTLP_RESOURCE_SPANS_SCOPE_SPANS);
	size_t scope = otlp_begin(out, OTLP_SCOPE_SPANS_SCOPE);

	otlp_put_text(out, OTLP_SCOPE_NAME, buffer_str(&builder->scope_name));
	otlp_put_text(out, OTLP_SCOPE_VERSION, buffer_str(&builder->scope_version));
	otlp_end(out, scope);
	append_span(builder, distinct_id(builder, resource));
	otlp_end(out, scope_spans);
	otlp_end(out, resource_spans);
	memset(buffer_room(out, JSON_PADDING_BYTES), 0, JSON_PADDING_BYTES);
	return buffer_str(out);
}

/* OTLP cannot say that a trace id had 16 digits, so the events are marked once they are made. */
static void add_flags(struct str events, uint16_t flags)
{
	EACH_EVENT(event, events)
		if (span_context_of(event))
			((struct span_context *)span_context_of(event))->flags |= flags;
}

void span_builder_end(struct span_builder *builder, struct str resource)
{
	struct origin *origin = builder->document->origin;
	struct event_buffer *event_buffer = origin->context->event_buffer;
	void (*drain)(struct event_buffer *) = event_buffer->drain;
	size_t before = event_buffer->events.len;
	struct otlp_outcome outcome;
	struct error error;

	if (builder->problem) {
		document_reject_at(builder->document, REASON_BAD_FIELD, builder->at,
				   builder->problem);
		return;
	}
	outcome.accepted = outcome.rejected = 0;
	event_buffer->drain = NULL;
	if (otlp_read_request(origin, make_request(builder, resource), &outcome, &error))
		document_reject_at(builder->document, REASON_BAD_FIELD, builder->at, error.text);
	event_buffer->drain = drain;
	add_flags(str_after(buffer_str(&event_buffer->events), before), builder->context.flags);
	event_buffer_flush_if_full(event_buffer);
}

void span_builder_free(struct span_builder *builder)
{
	struct buffer *buffers[] = { &builder->name,          &builder->scope_name,
				     &builder->scope_version, &builder->status_message,
				     &builder->fields,        &builder->key,
				     &builder->text,          &builder->request };

	for (size_t i = 0; i < COUNT_OF(buffers); i++)
		buffer_free(buffers[i]);
	map_free(&builder->contents);
}
