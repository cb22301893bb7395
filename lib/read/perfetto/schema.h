/* lib/read/perfetto/schema.h: the names and types of the protobuf fields of typed args.
 *
 * Perfetto's own are built in, and a file may describe more. A zeroed schema is empty. */
#pragma once

#include "lib/base/interner.h"
#include "lib/base/map.h"

#define SCHEMA_ANNOTATION ".perfetto.protos.DebugAnnotation"
#define SCHEMA_TRACK_EVENT ".perfetto.protos.TrackEvent"

enum field_type {
	FIELD_UNKNOWN,
	/* Numbered as in protobuf's descriptors. */
	FIELD_DOUBLE,
	FIELD_FLOAT,
	FIELD_INT64,
	FIELD_UINT64,
	FIELD_INT32,
	FIELD_FIXED64,
	FIELD_FIXED32,
	FIELD_BOOL,
	FIELD_STRING,
	FIELD_GROUP,
	FIELD_MESSAGE,
	FIELD_BYTES,
	FIELD_UINT32,
	FIELD_ENUM,
	FIELD_SFIXED32,
	FIELD_SFIXED64,
	FIELD_SINT32,
	FIELD_SINT64,
	/* Ids of values that the sequence has interned. */
	FIELD_LOCATION_IID,
	FIELD_LOG_BODY_IID,
	FIELD_HISTOGRAM_IID,
	FIELD_CORRELATION_IID
};

struct schema_field {
	uint32_t name; /* in `names` */
	enum field_type type;
	bool is_repeated;
	uint64_t value_type; /* of a message or enum */
};

struct schema {
	struct map field_of_key;
	struct schema_field *fields;
	size_t count, capacity;
	struct interner names;
};

/* The key of a message or enum, by its full name. */
uint64_t schema_type(struct str name);
void schema_add_built_ins(struct schema *schema);
/* Adds a google.protobuf.FileDescriptorSet, up to the first invalid part. */
void schema_add_files(struct schema *schema, struct str files);
/* A message's field or an enum's value; NULL if it is not known. */
const struct schema_field *schema_find(const struct schema *schema, uint64_t type, uint64_t number);
void schema_free(struct schema *schema);

static inline struct str schema_name(const struct schema *schema, const struct schema_field *field)
{
	return interner_text(&schema->names, field->name);
}
