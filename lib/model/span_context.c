#include "lib/model/span_context.h"

#define MEMBER(name)                                                                          \
	{                                                                                     \
		offsetof(struct span_context, name), sizeof(((struct span_context *)0)->name) \
	}

/* Indexed by field name. */
static const struct {
	size_t offset, size;
} members[] = {
	[EVENT_FIELD_TRACE_ID] = MEMBER(trace_id),   [EVENT_FIELD_SPAN_ID] = MEMBER(span_id),
	[EVENT_FIELD_PARENT_ID] = MEMBER(parent_id), [EVENT_FIELD_SPAN_KIND] = MEMBER(kind),
	[EVENT_FIELD_SPAN_STATUS] = MEMBER(status),  [EVENT_FIELD_SPAN_FLAGS] = MEMBER(flags),
};

void span_context_append(struct buffer *fields, const struct span_context *span)
{
	static const char zeros[sizeof(*span)];

	for (size_t name = 0; name < COUNT_OF(members); name++) {
		struct str value = { (const char *)span + members[name].offset,
				     members[name].size };

		if (memcmp(value.data, zeros, value.len) != 0)
			event_field_append(fields,
					   (struct event_field){ (uint8_t)name,
								 EVENT_FIELD_TYPE_BYTES, value });
	}
}

struct span_context span_context_of(const struct event *event)
{
	struct span_context span = { 0 };
	struct str fields = event_fields(event);

	for (struct event_field field; event_field_take(&fields, &field);)
		if (field.name < COUNT_OF(members) && field.value.len == members[field.name].size)
			memcpy((char *)&span + members[field.name].offset, field.value.data,
			       field.value.len);
	return span;
}
