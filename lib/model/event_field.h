/* lib/model/event_field.h: the optional typed fields of an event, stored back to back.
 *
 *	name, 1 byte | type, 1 byte | length of the value, 1 byte | value
 *
 * A stage can step over, copy and translate a field without knowing its name. So a new field needs
 * only a new name at the end of `enum event_field_name`: no flag, and no new SPOOL_VERSION. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/bytes.h"

/* Of one event. Whoever makes fields keeps within it, and a collector rejects more. */
#define EVENT_MAX_FIELDS_BYTES 1024
#define EVENT_FIELD_HEAD_BYTES 3

/* These numbers are stored, so never reuse one. */
enum event_field_name {
	EVENT_FIELD_SPAN_CONTEXT, /* span_context.h describes this and the next three */
	EVENT_FIELD_TRACE_NAME,
	EVENT_FIELD_RESOURCE,
	EVENT_FIELD_SCOPE,
	EVENT_FIELD_WEIGHT = 6, /* of a sample: a `struct weight` */
	EVENT_FIELD_NO_SPAN,    /* of a sample that ran for no span; it is empty */
};

/* A new type does change SPOOL_VERSION. */
enum event_field_type {
	EVENT_FIELD_TYPE_BYTES, /* an id or a number, which is the same in every catalog */
	EVENT_FIELD_TYPE_TEXT,  /* the 32-bit number of a text in the catalog */
	EVENT_FIELD_TYPE_JSON,  /* the same, of a JSON text, which is never cut or rewritten as text
				 */
};

struct event_field {
	uint8_t name, type;
	struct str value; /* at most UINT8_MAX bytes */
};

/* Removes the first field from `fields`. False if they do not start with a whole one. */
bool event_field_take(struct str *fields, struct event_field *field);
void event_field_append(struct buffer *out, struct event_field field);
/* The value of the field with that name; empty if there is none. */
struct str event_field_find(struct str fields, enum event_field_name name);
/* The same for a field that holds a text's number; 0 if there is none. */
uint32_t event_field_find_text(struct str fields, enum event_field_name name);
/* Appends all of `later`, and those of `earlier` that have other names and fit within
 * EVENT_MAX_FIELDS_BYTES. */
void event_fields_merge(struct buffer *out, struct str earlier, struct str later);
