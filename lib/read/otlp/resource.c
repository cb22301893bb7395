#include "lib/read/otlp/resource.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/decimal.h"
#include "lib/base/utf8.h"
#include "lib/model/resource_process.h"
#include "lib/otlp/json.h"
#include "lib/read/otlp/redact.h"

/* The cache is cleared at this size. */
#define MAX_CACHED 4096
/* What OpenTelemetry calls a service with no name. */
#define UNKNOWN_SERVICE "unknown_service"

_Static_assert(OTLP_RESOURCE_SPANS_RESOURCE == OTLP_SCOPE_SPANS_SCOPE &&
		       OTLP_RESOURCE_SPANS_SCOPE_SPANS == OTLP_SCOPE_SPANS_SPANS,
	       "a ResourceSpans and a ScopeSpans are read alike");

/* The Resource or the Scope in a head. */
static struct str subject_of(struct str head)
{
	return wire_first(head, OTLP_BYTES_TAG(OTLP_RESOURCE_SPANS_RESOURCE)).bytes;
}

static struct wire_field attribute_of(struct str head, const char *key)
{
	return otlp_find_attribute(subject_of(head), OTLP_RESOURCE_ATTRIBUTES, key);
}

static uint32_t add_name(struct catalog *catalog, struct str name)
{
	struct buffer repaired = { 0 };

	utf8_append_repaired(&repaired, name);

	uint32_t text = catalog_add_text(catalog, buffer_str(&repaired));

	buffer_free(&repaired);
	return text;
}

/* Returns the number of the text, or 0. Leaves the redacted protobuf in `redacted`. */
static uint32_t add_head(struct catalog *catalog, enum otlp_message message, struct str head,
			 struct buffer *redacted)
{
	struct buffer json = { 0 };
	struct error error;
	uint32_t text = 0;

	if (head.len > OTLP_MAX_RESOURCE_BYTES || wire_first(head, OTLP_REJECTED_TAG).tag)
		return 0;
	otlp_redact_message(redacted, catalog->redactor, message, head);
	if (!otlp_to_json(&json, message, buffer_str(redacted), &error) &&
	    json.len <= OTLP_MAX_RESOURCE_BYTES)
		text = catalog_add_own_text(catalog, buffer_str(&json));
	buffer_free(&json);
	return text;
}

uint32_t otlp_add_json(struct catalog *catalog, enum otlp_message message, struct str json)
{
	struct buffer head = { 0 }, redacted = { 0 };
	struct error error;
	uint32_t text = 0;

	if (!otlp_from_json(&head, message, json, &error) &&
	    !otlp_find_malformed(message, buffer_str(&head)) &&
	    !wire_first(buffer_str(&head), OTLP_BYTES_TAG(OTLP_SCOPE_SPANS_SPANS)).tag)
		text = add_head(catalog, message, buffer_str(&head), &redacted);
	buffer_free(&head);
	buffer_free(&redacted);
	return text;
}

static int64_t pid_of(struct str head)
{
	struct wire_field value = attribute_of(head, "process.pid");
	int64_t pid;

	if (value.tag == OTLP_INT_TAG)
		return (int64_t)value.number;
	return otlp_string_of(value).len && decimal_to_integer(value.bytes, &pid) ? pid : ID_ABSENT;
}

/* The identity comes from `head` as it was sent, so that redacting a host's name does not merge
 * hosts. Only a hash of it is stored. Containers can share both a host's name and a pid, so the
 * service counts too. */
static uint32_t add_sender(struct origin *origin, struct str head, int64_t pid, uint32_t resource)
{
	struct read_context *context = origin->context;
	struct catalog *catalog = origin_catalog(origin);
	struct str host = otlp_string_of(attribute_of(head, "host.name")),
		   instance = otlp_string_of(attribute_of(head, "service.instance.id"));
	uint64_t hash = hash_str(otlp_string_of(attribute_of(head, "service.name")), 0);
	char sender[RESOURCE_SENDER_BYTES + 1];

	if (host.len && pid != ID_ABSENT) {
		const char *local = context->sender_of_process
					    ? context->sender_of_process(context, host, pid)
					    : NULL;

		if (local)
			return catalog_add_own_text(catalog, str_of(local));
		hash = hash_str(host, hash);
	} else if (instance.len) {
		hash = hash_str(otlp_string_of(attribute_of(head, "service.namespace")), hash);
		hash = hash_str(instance, hash);
	} else {
		hash = hash_str(catalog_text(catalog, resource), 0);
	}
	snprintf(sender, sizeof(sender), RESOURCE_SENDER_PREFIX "%016" PRIx64, hash);
	return catalog_add_own_text(catalog, str_of(sender));
}

static uint32_t add_process(struct origin *origin, struct str head, struct str redacted,
			    uint32_t resource)
{
	struct catalog *catalog = origin_catalog(origin);
	struct identity process = { .owner = add_sender(origin, head, pid_of(head), resource),
				    .number = pid_of(head) };
	struct identity thread = { .owner = catalog_add_process(catalog, process),
				   .number = ID_ABSENT };
	struct str name = otlp_string_of(attribute_of(redacted, "service.name"));
	struct event property = { .kind = EVENT_PROPERTY,
				  .thread = catalog_add_thread(catalog, thread),
				  .property = name.len ? PROPERTY_PROCESS_NAME : PROPERTY_PROGRAM,
				  .name = add_name(catalog,
						   name.len ? name : STR(UNKNOWN_SERVICE)) };

	origin_emit(origin, property, STR(""), NULL);
	return property.thread;
}

static struct otlp_stored store(struct origin *origin, enum otlp_message message, struct str head)
{
	struct catalog *catalog = origin_catalog(origin);
	struct buffer redacted = { 0 };
	struct otlp_stored stored = { .text = add_head(catalog, message, head, &redacted) };
	struct str subject = subject_of(buffer_str(&redacted));

	if (stored.text && message == OTLP_RESOURCE_SPANS)
		stored.thread = add_process(origin, head, buffer_str(&redacted), stored.text);
	else if (stored.text)
		stored.name = add_name(catalog,
				       wire_first(subject, OTLP_BYTES_TAG(OTLP_SCOPE_NAME)).bytes);
	buffer_free(&redacted);
	return stored;
}

struct otlp_stored otlp_store(struct origin *origin, enum otlp_message message, struct str head)
{
	struct read_context *context = origin->context;
	struct map *cache = &context->otlp_stored;
	/* The address is a seed that senders cannot know. */
	uint64_t key = hash_str(head, hash_pair(message, (uintptr_t)cache));

	if (context->otlp_generation != origin->generation || cache->count == MAX_CACHED)
		map_free(cache);
	context->otlp_generation = origin->generation;

	uint64_t cached = map_get(cache, key);

	if (cached)
		return (struct otlp_stored){ (uint32_t)cached, { (uint32_t)(cached >> 32) } };

	struct otlp_stored stored = store(origin, message, head);

	/* A replay emits nothing, so the process would stay without its name. */
	if (stored.text && !origin->replaying)
		map_set(cache, key, (uint64_t)stored.thread << 32 | stored.text);
	return stored;
}
