/* lib/read/otlp/resource.h: stores the resource and the scope of spans in a catalog, and finds a
 * resource's process.
 *
 * `message` is OTLP_RESOURCE_SPANS for EVENT_FIELD_RESOURCE, or OTLP_SCOPE_SPANS for
 * EVENT_FIELD_SCOPE. */
#pragma once

#include "lib/otlp/fields.h"
#include "lib/read/origin.h"

/* Checks and redacts OTLP/JSON from any source, and returns the number of its canonical text. 0 if
 * it is invalid or over OTLP_MAX_RESOURCE_BYTES. `json` needs no padding, and does not point into
 * the catalog. It is not cached, so call it once for each distinct text. */
uint32_t otlp_add_json(struct catalog *catalog, enum otlp_message message, struct str json);
/* A resource or a scope in the catalog. */
struct otlp_stored {
	uint32_t text; /* 0 if it is too large */
	union {
		uint32_t thread; /* of a resource */
		uint32_t name;   /* of a scope */
	};
};

/* Does all of the above for the well-formed protobuf of a ResourceSpans or ScopeSpans without its
 * list. The result is cached. */
struct otlp_stored otlp_store(struct origin *origin, enum otlp_message message, struct str head);
