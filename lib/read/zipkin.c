/* Reads Zipkin's v2 JSON, by the reverse of OpenTelemetry's mapping to Zipkin.
 *
 * Several objects can have one id: the client's half of a call, the server's half, and late parts,
 * which have no timestamp and add to one of those. They come in any order, so the file is scanned
 * up to three times: for server halves and late parts, for the other spans with their ids, and to
 * make the spans. */
#include "lib/base/alloc.h"
#include "lib/base/utf8.h"
#include "lib/otlp/build.h"
#include "lib/read/reader.h"
#include "lib/read/span_builder.h"
#include "lib/read/zipkin_index.h"

/* Of one id. Further ones are rejected. */
#define MAX_LATE_PARTS 64
/* The shortest object with both ids takes 21 bytes, and gives at most two keys. */
#define BYTES_PER_INDEX_SLOT 8

enum key {
	TRACE_ID,
	ID,
	PARENT_ID,
	NAME,
	KIND,
	TIMESTAMP,
	DURATION,
	SHARED,
	LOCAL_ENDPOINT,
	REMOTE_ENDPOINT,
	ANNOTATIONS,
	TAGS,
	KEY_COUNT
};

static const char *const keys[KEY_COUNT + 1] = { "traceId",        "id",          "parentId",
						 "name",           "kind",        "timestamp",
						 "duration",       "shared",      "localEndpoint",
						 "remoteEndpoint", "annotations", "tags" };

/* What the index has for an id. */
enum {
	HAS_SERVER = 1 << 0,
	HAS_CLIENT = 1 << 1, /* a timed span that is no server's */
	HAS_BOTH = HAS_SERVER | HAS_CLIENT,
	PARTS_TAKEN = 1 << 2, /* times HAS_SERVER or HAS_CLIENT */
	ONE_LATE_PART = 1 << 4,
};

struct zipkin {
	struct span_builder builder;
	struct zipkin_index index;
	struct buffer resource;
};

/* One object of the file. */
struct part {
	const char *found[KEY_COUNT];
	uint64_t key; /* of its id, in the index */
	unsigned side;
	bool is_late;
};

typedef void part_visitor(struct zipkin *zipkin, struct part *part);

static uint64_t key_of(struct trace_id trace_id, uint64_t id)
{
	return hash_pair(trace_id_hash(trace_id), id);
}

static uint64_t server_id_of(uint64_t id)
{
	return hash_pair(id, 0) | 1;
}

/* Some tracers do not mark the server's half as shared. */
static unsigned side_of(struct span_builder *builder, const char *const *found)
{
	return (found[SHARED] && *found[SHARED] == 't') ||
			       span_kind_of_name(span_builder_text(
				       builder, found[KIND], &builder->text)) == SPAN_KIND_SERVER
		       ? HAS_SERVER
		       : HAS_CLIENT;
}

/* Takes a span, or a list of them at any depth. */
static void visit_parts(struct zipkin *zipkin, struct json_scanner *scanner, part_visitor *visit)
{
	struct span_builder *builder = &zipkin->builder;
	struct part part = { 0 };

	if (json_peek(scanner) == '[') {
		JSON_EACH_ITEM(scanner)
			visit_parts(zipkin, scanner, visit);
		return;
	}
	if (!span_builder_begin(builder, scanner, keys, part.found))
		return;
	span_builder_identify(builder, part.found[TRACE_ID], part.found[ID], NULL);
	part.key = key_of(builder->context.trace_id, builder->context.span_id);
	part.side = side_of(builder, part.found);
	part.is_late = !part.found[TIMESTAMP];
	visit(zipkin, &part);
}

static struct json_scanner visit_document(struct zipkin *zipkin, part_visitor *visit)
{
	struct json_scanner scanner = document_scan(zipkin->builder.document);

	do
		visit_parts(zipkin, &scanner, visit);
	while (json_peek(&scanner) && !scanner.error);
	return scanner;
}

static void index_server_or_late_part(struct zipkin *zipkin, struct part *part)
{
	if (zipkin->builder.problem || (!part->is_late && part->side != HAS_SERVER))
		return;

	uint64_t entry = zipkin_index_get(&zipkin->index, part->key);
	uint64_t late_count = entry / ONE_LATE_PART;

	if (!part->is_late) {
		zipkin_index_set(&zipkin->index, part->key, entry | HAS_SERVER);
	} else if (late_count < MAX_LATE_PARTS) {
		zipkin_index_set(&zipkin->index, part->key, entry + ONE_LATE_PART);
		zipkin_index_set(
			&zipkin->index, hash_pair(part->key, late_count),
			(uint64_t)(zipkin->builder.at - zipkin->builder.document->text.data) + 1);
	}
}

static void index_client(struct zipkin *zipkin, struct part *part)
{
	uint64_t entry = zipkin->builder.problem || part->is_late || part->side != HAS_CLIENT
				 ? 0
				 : zipkin_index_get(&zipkin->index, part->key);

	if (entry)
		zipkin_index_set(&zipkin->index, part->key, entry | HAS_CLIENT);
}

static const char *late_part_at(struct zipkin *zipkin, uint64_t key, uint64_t number)
{
	const struct document *document = zipkin->builder.document;
	uint64_t place = zipkin_index_get(&zipkin->index, hash_pair(key, number));

	return place && place <= document->text.len ? document->text.data + place - 1 : NULL;
}

/* Zipkin takes a span with any "error" tag for failed. Its text is the message. */
static void read_tags(struct span_builder *builder, const char *at)
{
	struct json_scanner tags = span_builder_scan(builder, at, '{');
	struct json_string quoted;

	JSON_EACH_MEMBER(&tags, quoted) {
		struct str key = json_text(quoted, &builder->key);

		json_peek(&tags);

		struct str value = span_builder_text(builder, tags.at, &builder->text);

		json_skip(&tags);
		if (str_is(key, "error")) {
			builder->context.status = SPAN_STATUS_ERROR;
			if (!builder->status_message.len && !str_is(value, "true"))
				buffer_append_str(&builder->status_message, value);
		} else if (!span_builder_take_tag(builder, key, value)) {
			otlp_put_text_attribute(&builder->fields, OTLP_SPAN_ATTRIBUTES, key, value);
		}
	}
	span_builder_check(builder, &tags);
}

static void read_annotations(struct span_builder *builder, const char *at)
{
	struct json_scanner annotations = span_builder_scan(builder, at, '[');

	JSON_EACH_ITEM(&annotations) {
		const char *found[2] = { 0 };
		int64_t ts_ns;

		document_find(builder->document, &annotations, KEYS("timestamp", "value"), found);
		if (!span_builder_time(builder, found[0], &ts_ns) || ts_ns < 0)
			ts_ns = builder->start_ns;

		size_t start = otlp_begin(&builder->fields, OTLP_SPAN_EVENTS);

		otlp_put_fixed64(&builder->fields, OTLP_EVENT_TIME, (uint64_t)ts_ns);
		otlp_put_text(&builder->fields, OTLP_EVENT_NAME,
			      span_builder_text(builder, found[1], &builder->text));
		otlp_end(&builder->fields, start);
	}
	span_builder_check(builder, &annotations);
}

/* Appends its address and port as attributes of the span, and returns its service. */
static struct str read_endpoint(struct span_builder *builder, const char *at,
				struct str address_key, struct str port_key)
{
	const char *found[4] = { 0 };

	if (!at)
		return STR("");
	document_find_at(builder->document, at, KEYS("serviceName", "ipv4", "ipv6", "port"), found);

	int64_t port = span_builder_integer(builder, found[3]);

	if (found[1] || found[2])
		otlp_put_text_attribute(
			&builder->fields, OTLP_SPAN_ATTRIBUTES, address_key,
			span_builder_text(builder, found[1] ? found[1] : found[2], &builder->text));
	if (port)
		otlp_put_number_attribute(&builder->fields, OTLP_SPAN_ATTRIBUTES, port_key,
					  OTLP_VALUE_INT, port);
	return span_builder_text(builder, found[0], &builder->text);
}

static bool has_tag(const struct span_builder *builder, const char *tags, const char *key)
{
	struct json_scanner scanner = span_builder_scan(builder, tags, '{');

	return json_has_member(&scanner, KEYS(key));
}

static void read_endpoints(struct zipkin *zipkin, const char *const *found)
{
	struct span_builder *builder = &zipkin->builder;
	struct str service = read_endpoint(builder, found[REMOTE_ENDPOINT],
					   STR("network.peer.address"), STR("network.peer.port"));

	if (service.len && !has_tag(builder, found[TAGS], "peer.service"))
		otlp_put_text_attribute(&builder->fields, OTLP_SPAN_ATTRIBUTES, STR("peer.service"),
					service);
	service = read_endpoint(builder, found[LOCAL_ENDPOINT], STR("network.local.address"),
				STR("network.local.port"));
	zipkin->resource.len = 0;
	if (service.len)
		otlp_put_text_attribute(&zipkin->resource, OTLP_RESOURCE_ATTRIBUTES,
					STR("service.name"), service);
}

/* Adds their tags and annotations, and takes from them what the span lacks. */
static void merge_late_parts(struct zipkin *zipkin, struct part *span, uint64_t entry)
{
	struct span_builder *builder = &zipkin->builder;

	if (entry < ONE_LATE_PART || entry & (uint64_t)span->side * PARTS_TAKEN)
		return;
	zipkin_index_set(&zipkin->index, span->key, entry | (uint64_t)span->side * PARTS_TAKEN);
	for (uint64_t i = 0; i < entry / ONE_LATE_PART; i++) {
		const char *found[KEY_COUNT] = { 0 };

		document_find_at(builder->document, late_part_at(zipkin, span->key, i), keys,
				 found);
		if ((entry & HAS_BOTH) == HAS_BOTH && side_of(builder, found) != span->side)
			continue;
		read_tags(builder, found[TAGS]);
		read_annotations(builder, found[ANNOTATIONS]);
		for (size_t key = 0; key < ANNOTATIONS; key++)
			span->found[key] = span->found[key] ? span->found[key] : found[key];
	}
}

/* Where the timestamp of its first annotation is, or NULL. */
static const char *first_annotation_time(struct span_builder *builder, const char *at)
{
	struct json_scanner annotations = span_builder_scan(builder, at, '[');
	const char *timestamp = NULL;

	if (json_enter(&annotations, '[', ']'))
		document_find(builder->document, &annotations, KEYS("timestamp"), &timestamp);
	return timestamp;
}

/* One that OTLP lacks is kept as an attribute. */
static void read_kind(struct span_builder *builder, const char *at)
{
	struct str name = span_builder_text(builder, at, &builder->text);

	builder->context.kind = (uint8_t)span_kind_of_name(name);
	if (name.len && !builder->context.kind)
		otlp_put_text_attribute(&builder->fields, OTLP_SPAN_ATTRIBUTES, STR("span.kind"),
					name);
}

static bool is_split(struct zipkin *zipkin, uint64_t id)
{
	return (zipkin_index_get(&zipkin->index, key_of(zipkin->builder.context.trace_id, id)) &
		HAS_BOTH) == HAS_BOTH;
}

/* The server's half becomes a child of the client's, and the parent of that id's children. */
static void link_span(struct zipkin *zipkin, const struct part *part, uint64_t entry)
{
	struct span_context *span = &zipkin->builder.context;

	span->parent_id = span_builder_span_id(&zipkin->builder, part->found[PARENT_ID]);
	if (part->side == HAS_SERVER && (entry & HAS_BOTH) == HAS_BOTH) {
		span->parent_id = span->span_id;
		span->span_id = server_id_of(span->span_id);
		span->otlp_flags = SPAN_OTLP_REMOTE_PARENT;
	} else if (span->parent_id == span->span_id) {
		span->parent_id = 0;
	} else if (span->parent_id && is_split(zipkin, span->parent_id)) {
		span->parent_id = server_id_of(span->parent_id);
	}
}

static void read_span(struct zipkin *zipkin, struct part *part)
{
	struct span_builder *builder = &zipkin->builder;
	const char **found = part->found;
	uint64_t entry = builder->problem ? 0 : zipkin_index_get(&zipkin->index, part->key);

	if (part->is_late && entry & HAS_BOTH) {
		if (entry / ONE_LATE_PART < MAX_LATE_PARTS ||
		    builder->at <= late_part_at(zipkin, part->key, MAX_LATE_PARTS - 1))
			return;
		builder->problem = "a span has over 64 parts with no timestamp";
	}
	if (part->is_late)
		found[TIMESTAMP] = first_annotation_time(builder, found[ANNOTATIONS]);
	span_builder_set_times(builder, found[TIMESTAMP], NULL);
	read_tags(builder, found[TAGS]);
	read_annotations(builder, found[ANNOTATIONS]);
	if (!part->is_late)
		merge_late_parts(zipkin, part, entry);
	span_builder_set_times(builder, found[TIMESTAMP], found[DURATION]);
	span_builder_text(builder, found[NAME], &builder->name);
	read_kind(builder, found[KIND]);
	link_span(zipkin, part, entry);
	read_endpoints(zipkin, found);
	span_builder_end(builder, buffer_str(&zipkin->resource));
}

static void read_document(struct document *document)
{
	struct zipkin zipkin = {
		.builder.document = document,
		.index = { .scratch_dir = document->origin->context->scratch_dir,
			   .file_slots = document->text.len / BYTES_PER_INDEX_SLOT + 1 },
	};

	visit_document(&zipkin, index_server_or_late_part);
	if (zipkin.index.first.count)
		visit_document(&zipkin, index_client);

	struct json_scanner scanner = visit_document(&zipkin, read_span);
	char *problem = zipkin.index.error
				? must_format("spans that share an id are not joined: %s",
					      strerror(-zipkin.index.error))
				: NULL;

	document_check(document, &scanner, problem);
	free(problem);
	zipkin_index_free(&zipkin.index);
	span_builder_free(&zipkin.builder);
	buffer_free(&zipkin.resource);
}

/* A list of spans looks like one of Chrome's events, and a log line may have both ids. Only
 * version 1 has "binaryAnnotations". */
static bool recognises_file(struct str head)
{
	struct json_scanner scanner = json_scan(utf8_without_bom(head).data, str_end(head));

	if (json_peek(&scanner) != '[' && memmem(head.data, head.len, "\"ph\":", strlen("\"ph\":")))
		return false;
	while (json_peek(&scanner) == '[' && json_enter(&scanner, '[', ']'))
		;

	struct json_scanner for_trace_id = scanner, for_id = scanner;

	return json_has_member(&for_trace_id, KEYS("traceId")) &&
	       json_has_member(&for_id, KEYS("id")) &&
	       !json_has_member(&scanner, KEYS("ph", "traceEvents", "binaryAnnotations"));
}

const struct reader zipkin_reader = {
	.name = "zipkin",
	.recognises_file = recognises_file,
	.read_document = read_document,
};
