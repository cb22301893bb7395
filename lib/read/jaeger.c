/* Reads the JSON that Jaeger's API returns and its UI saves, by the reverse of OpenTelemetry's
 * mapping to Jaeger. The processes of a trace usually follow its spans, so it is scanned twice. */
#include "lib/base/utf8.h"
#include "lib/otlp/build.h"
#include "lib/read/reader.h"
#include "lib/read/span_builder.h"

/* For the processes of one trace. The spans of further ones are rejected. */
#define MAX_PROCESS_BYTES (4 * MiB)
/* Lists, and objects with "data", around a trace. */
#define MAX_WRAPPERS 4
#define W3C_SAMPLED 1

struct jaeger {
	struct span_builder builder;
	struct buffer resources; /* each after its 64-bit length */
	struct map resource_of_id;
	bool has_too_many, has_traces;
	struct buffer own_resource, event_name;
};

struct tag {
	struct str key, value; /* in the builder's `key` and `text` */
	unsigned type;         /* a field of AnyValue, or 0 if it has no value */
};

static unsigned type_of_tag(struct span_builder *builder, const char *type, const char *value)
{
	static const struct {
		const char *name;
		unsigned type;
	} types[] = { { "string", OTLP_VALUE_STRING },
		      { "bool", OTLP_VALUE_BOOL },
		      { "int64", OTLP_VALUE_INT },
		      { "float64", OTLP_VALUE_DOUBLE },
		      { "binary", OTLP_VALUE_BYTES } };
	struct str name = span_builder_text(builder, type, &builder->text);

	if (!value)
		return 0;
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (span_builder_is_word(name, types[i].name))
			return types[i].type;
	return json_starts_number(*value)       ? OTLP_VALUE_INT
	       : *value == 't' || *value == 'f' ? OTLP_VALUE_BOOL
						: OTLP_VALUE_STRING;
}

static struct tag take_tag(struct span_builder *builder, struct json_scanner *scanner)
{
	const char *found[3] = { 0 };
	struct tag tag;

	document_find(builder->document, scanner, KEYS("key", "type", "value"), found);
	tag.type = type_of_tag(builder, found[1], found[2]);
	tag.key = span_builder_text(builder, found[0], &builder->key);
	tag.value = span_builder_text(builder, found[2], &builder->text);
	return tag;
}

/* A value that is not of its stated type stays text. */
static void append_tag(struct buffer *out, unsigned field, struct tag tag)
{
	struct otlp_open_attribute open = otlp_begin_attribute(out, field, tag.key);
	bool is_true = span_builder_is_word(tag.value, "true");
	bool is_double = tag.type == OTLP_VALUE_DOUBLE ||
			 (tag.type == OTLP_VALUE_INT && memchr(tag.value.data, '.', tag.value.len));
	int64_t integer;
	double number;

	if (tag.type == OTLP_VALUE_BOOL && (is_true || span_builder_is_word(tag.value, "false")))
		otlp_put_varint(out, OTLP_VALUE_BOOL, is_true);
	else if (tag.type == OTLP_VALUE_INT && decimal_to_integer(tag.value, &integer))
		otlp_put_varint(out, OTLP_VALUE_INT, (uint64_t)integer);
	else if (is_double && decimal_to_double(tag.value, &number))
		otlp_put_fixed64(out, OTLP_VALUE_DOUBLE, load_u64(&number));
	else if (tag.type && (tag.type != OTLP_VALUE_BYTES || !otlp_put_base64(out, tag.value)))
		otlp_append_bytes(out, OTLP_VALUE_STRING, tag.value);
	otlp_end_attribute(out, open);
}

static void append_resource(struct span_builder *builder, struct buffer *out,
			    struct json_scanner *process)
{
	const char *found[2] = { 0 };

	document_find(builder->document, process, KEYS("serviceName", "tags"), found);
	if (found[0])
		otlp_put_text_attribute(out, OTLP_RESOURCE_ATTRIBUTES, STR("service.name"),
					span_builder_text(builder, found[0], &builder->text));

	struct json_scanner tags = span_builder_scan(builder, found[1], '[');

	JSON_EACH_ITEM(&tags) {
		struct tag tag = take_tag(builder, &tags);

		if (!found[0] || !str_is(tag.key, "service.name"))
			append_tag(out, OTLP_RESOURCE_ATTRIBUTES, tag);
	}
	span_builder_check(builder, &tags);
}

static void read_processes(struct jaeger *jaeger, const char *at)
{
	struct span_builder *builder = &jaeger->builder;
	struct json_scanner scanner = span_builder_scan(builder, at, '{');
	struct buffer *out = &jaeger->resources;
	struct json_string id;

	out->len = 0;
	map_free(&jaeger->resource_of_id);
	jaeger->has_too_many = false;
	JSON_EACH_MEMBER(&scanner, id) {
		if ((jaeger->has_too_many = out->len > MAX_PROCESS_BYTES))
			return;

		uint64_t key = hash_str(json_text(id, &builder->key), 0);
		size_t start = out->len + sizeof(uint64_t);

		buffer_append(out, &(uint64_t){ 0 }, sizeof(uint64_t));
		append_resource(builder, out, &scanner);
		put_u64(out->data + start - sizeof(uint64_t), out->len - start);
		map_set(&jaeger->resource_of_id, key, start);
	}
}

/* A span whose process is missing, as in a file that is cut short, is named by its process id. */
static struct str find_resource(struct jaeger *jaeger, const char *own, const char *id_at)
{
	struct span_builder *builder = &jaeger->builder;
	struct str id = span_builder_text(builder, id_at, &builder->text);
	size_t start = map_get(&jaeger->resource_of_id, hash_str(id, 0));
	struct json_scanner scanner = document_scan_at(builder->document, own);

	jaeger->own_resource.len = 0;
	if (own)
		append_resource(builder, &jaeger->own_resource, &scanner);
	else if (start)
		return (struct str){ jaeger->resources.data + start,
				     load_u64(jaeger->resources.data + start - sizeof(uint64_t)) };
	else if (jaeger->has_too_many)
		builder->problem = "its trace has over 4 MiB of processes";
	else if (id.len)
		otlp_put_text_attribute(&jaeger->own_resource, OTLP_RESOURCE_ATTRIBUTES,
					STR("service.name"), id);
	return buffer_str(&jaeger->own_resource);
}

static void read_tags(struct span_builder *builder, const char *at)
{
	struct json_scanner tags = span_builder_scan(builder, at, '[');

	JSON_EACH_ITEM(&tags) {
		struct tag tag = take_tag(builder, &tags);
		bool is_error = str_is(tag.key, "error");

		if (is_error && span_builder_is_word(tag.value, "false"))
			tag.type = OTLP_VALUE_BOOL;
		else if (is_error && tag.type)
			builder->context.status = SPAN_STATUS_ERROR;
		if (is_error && span_builder_is_word(tag.value, "true"))
			continue;
		if (str_is(tag.key, "span.kind") && span_kind_of_name(tag.value))
			builder->context.kind = (uint8_t)span_kind_of_name(tag.value);
		else if (!span_builder_take_tag(builder, tag.key, tag.value))
			append_tag(&builder->fields, OTLP_SPAN_ATTRIBUTES, tag);
	}
	span_builder_check(builder, &tags);
}

/* Its field "event" is its name. */
static void read_log(struct jaeger *jaeger, struct json_scanner *log)
{
	struct span_builder *builder = &jaeger->builder;
	struct buffer *out = &builder->fields, *name = &jaeger->event_name;
	const char *found[2] = { 0 };
	int64_t ts_ns;

	document_find(builder->document, log, KEYS("timestamp", "fields"), found);
	if (!span_builder_time(builder, found[0], &ts_ns) || ts_ns < 0)
		ts_ns = builder->start_ns;

	struct json_scanner fields = span_builder_scan(builder, found[1], '[');
	size_t start = otlp_begin(out, OTLP_SPAN_EVENTS);

	otlp_put_fixed64(out, OTLP_EVENT_TIME, (uint64_t)ts_ns);
	name->len = 0;
	JSON_EACH_ITEM(&fields) {
		struct tag tag = take_tag(builder, &fields);

		if (!name->len && tag.value.len && str_is(tag.key, "event"))
			buffer_append_str(name, tag.value);
		else
			append_tag(out, OTLP_EVENT_ATTRIBUTES, tag);
	}
	span_builder_check(builder, &fields);
	otlp_put_text(out, OTLP_EVENT_NAME, name->len ? buffer_str(name) : STR("log"));
	otlp_end(out, start);
}

/* The parent is the first CHILD_OF in the span's own trace. All other references become links, and
 * failing that parent, the first FOLLOWS_FROM in the trace is both. */
static void read_references(struct span_builder *builder, const char *at)
{
	struct json_scanner references = span_builder_scan(builder, at, '[');
	struct span_context *span = &builder->context;
	struct buffer *out = &builder->fields;
	uint64_t followed = 0;

	JSON_EACH_ITEM(&references) {
		const char *found[3] = { 0 };
		struct trace_id trace_id;

		document_find(builder->document, &references, KEYS("refType", "traceID", "spanID"),
			      found);
		if (!span_builder_trace_id(builder, found[1], &trace_id, &(uint16_t){ 0 }))
			trace_id = span->trace_id;

		uint64_t id = span_builder_span_id(builder, found[2]);
		bool is_near = trace_id_equal(trace_id, span->trace_id);
		bool follows = span_builder_is_word(
			span_builder_text(builder, found[0], &builder->text), "FOLLOWS_FROM");

		if (!id || (is_near && !follows && (!span->parent_id || span->parent_id == id))) {
			span->parent_id = id ? id : span->parent_id;
			continue;
		}
		if (is_near && !followed)
			followed = id;

		size_t link = otlp_begin(out, OTLP_SPAN_LINKS);

		otlp_append_bytes(out, OTLP_LINK_TRACE_ID, STR_OF_VALUE(trace_id));
		otlp_append_bytes(out, OTLP_LINK_SPAN_ID, STR_OF_VALUE(id));
		otlp_put_text_attribute(out, OTLP_LINK_ATTRIBUTES, STR("opentracing.ref_type"),
					follows ? STR("follows_from") : STR("child_of"));
		otlp_end(out, link);
	}
	span_builder_check(builder, &references);
	span->parent_id = span->parent_id ? span->parent_id : followed;
}

static void read_span(struct jaeger *jaeger, struct json_scanner *scanner, const char *trace_id)
{
	enum {
		TRACE_ID,
		SPAN_ID,
		PARENT_ID,
		NAME,
		REFERENCES,
		FLAGS,
		START,
		DURATION,
		TAGS,
		LOGS,
		PROCESS_ID,
		PROCESS,
		KEY_COUNT
	};
	static const char *const keys[KEY_COUNT + 1] = {
		"traceID",   "spanID",   "parentSpanID", "operationName", "references", "flags",
		"startTime", "duration", "tags",         "logs",          "processID",  "process"
	};
	struct span_builder *builder = &jaeger->builder;
	const char *found[KEY_COUNT] = { [TRACE_ID] = trace_id };

	if (!span_builder_begin(builder, scanner, keys, found))
		return;
	span_builder_identify(builder, found[TRACE_ID], found[SPAN_ID], found[PARENT_ID]);
	span_builder_set_times(builder, found[START], found[DURATION]);
	span_builder_text(builder, found[NAME], &builder->name);
	builder->context.otlp_flags =
		(uint32_t)span_builder_integer(builder, found[FLAGS]) & W3C_SAMPLED;
	read_references(builder, found[REFERENCES]);
	read_tags(builder, found[TAGS]);

	struct json_scanner logs = span_builder_scan(builder, found[LOGS], '[');

	JSON_EACH_ITEM(&logs)
		read_log(jaeger, &logs);
	span_builder_check(builder, &logs);
	span_builder_end(builder, find_resource(jaeger, found[PROCESS], found[PROCESS_ID]));
}

/* Takes a trace, a list of them, or an object with either as its "data". */
static void read_traces(struct jaeger *jaeger, struct json_scanner *scanner)
{
	struct document *document = jaeger->builder.document;
	const char *spans = NULL, *processes = NULL, *trace_id = NULL;
	struct json_string key;

	if (json_peek(scanner) == '[') {
		JSON_EACH_ITEM(scanner)
			read_traces(jaeger, scanner);
		return;
	}
	JSON_EACH_MEMBER(scanner, key) {
		char first = json_peek(scanner);

		if (str_is(key.raw, "data") && (first == '[' || first == '{')) {
			jaeger->has_traces = true;
			read_traces(jaeger, scanner);
			continue;
		}
		if (str_is(key.raw, "spans") && first == '[')
			spans = scanner->at;
		else if (str_is(key.raw, "processes") && first == '{')
			processes = scanner->at;
		else if (str_is(key.raw, "traceID"))
			trace_id = scanner->at;
		document_skip(document, scanner);
	}
	jaeger->has_traces |= spans != NULL;
	read_processes(jaeger, processes);

	struct json_scanner list = span_builder_scan(&jaeger->builder, spans, '[');

	JSON_EACH_ITEM(&list)
		read_span(jaeger, &list, trace_id);
	/* The first scan has skimmed the list, so it can go on with the next trace. */
	if (!scanner->error)
		document_check(document, &list, NULL);
}

static void read_document(struct document *document)
{
	struct jaeger jaeger = { .builder.document = document };
	struct json_scanner scanner = document_scan(document);

	/* The UI saves a span's ancestors inside its references, deeper than the scanner goes. */
	document->skims = true;
	do
		read_traces(&jaeger, &scanner);
	while (json_peek(&scanner) && !scanner.error);
	document_check(document, &scanner,
		       jaeger.has_traces ? NULL : "it has neither \"data\" nor \"spans\"");
	span_builder_free(&jaeger.builder);
	buffer_free(&jaeger.resources);
	buffer_free(&jaeger.own_resource);
	buffer_free(&jaeger.event_name);
	map_free(&jaeger.resource_of_id);
}

/* Whether the value is or wraps a trace. A Chrome trace may have members of any name. */
static bool holds_trace(struct json_scanner scanner)
{
	struct json_string key;
	bool is_found = false;

	while (json_peek(&scanner) == '[' && json_enter(&scanner, '[', ']'))
		;
	if (scanner.depth > MAX_WRAPPERS)
		return false;
	JSON_EACH_MEMBER(&scanner, key) {
		struct json_scanner value = scanner;

		if (str_is(key.raw, "traceEvents") || str_is(key.raw, "ph"))
			return false;
		if (str_is(key.raw, "data"))
			is_found |= holds_trace(value);
		else if (str_is(key.raw, "spans"))
			is_found |= json_enter(&value, '[', ']') &&
				    json_has_member(&value, KEYS("spanID"));
		json_skip(&scanner);
	}
	return is_found;
}

static bool recognises_file(struct str head)
{
	return memmem(head.data, head.len, "\"spanID\"", strlen("\"spanID\"")) &&
	       holds_trace(json_scan(utf8_without_bom(head).data, str_end(head)));
}

const struct reader jaeger_reader = {
	.name = "jaeger",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
