/* lib/read/chrome/making.h: what event.c, metadata.c and counters.c share: reading a field. */
#pragma once

#include "lib/model/args.h"
#include "lib/read/chrome/tables.h"
#include "lib/read/json_args.h"

/* What an event is made from. It is passed by value, so that it can stay in registers. */
struct making {
	struct origin *origin;
	struct event_buffer *event_buffer;
	const struct chrome_fields *fields;
	unsigned present;
};

static const struct chrome_verdict done = { .outcome = CHROME_DONE };

static inline struct chrome_verdict bad_field(const char *cause)
{
	return (struct chrome_verdict){ CHROME_REJECTED, REASON_BAD_FIELD, cause };
}

ALWAYS_INLINE bool has(struct making making, enum chrome_field field)
{
	return making.present >> field & 1;
}

ALWAYS_INLINE struct fixed_point time_of(struct making making, enum chrome_field field)
{
	return making.fields->times_ns[field - FIELD_TS];
}

ALWAYS_INLINE struct str text_of(struct making making, enum chrome_field field)
{
	if (!has(making, field))
		return STR("");
	return json_text(making.fields->scalars[field].text, &making.event_buffer->scratch);
}

ALWAYS_INLINE uint32_t text_id_of(struct making making, enum chrome_field field)
{
	return has(making, field)
		       ? json_text_id(making.event_buffer, making.fields->scalars[field].text)
		       : 0;
}

/* The field's one character, or NUL. */
ALWAYS_INLINE char letter_of(struct making making, enum chrome_field field)
{
	const struct str *raw = &making.fields->scalars[field].text.raw;

	if (!has(making, field))
		return '\0';
	if (likely(raw->len == 1))
		return *raw->data;

	struct str text = text_of(making, field);

	return text.len == 1 ? *text.data : '\0';
}

static inline struct identity identity_of(struct making making, enum chrome_field field,
					  struct identity absent)
{
	const struct chrome_scalar *scalar = &making.fields->scalars[field];
	int64_t number;

	if (!has(making, field))
		return absent;
	if (scalar->is_integer)
		return identity_of_number(scalar->integer);
	if (decimal_to_integer(scalar->text.raw, &number))
		return identity_of_number(number);
	/* Some JSON libraries write every number as 1.0. */
	if (str_ends_with(scalar->text.raw, ".0") &&
	    decimal_to_integer((struct str){ scalar->text.raw.data, scalar->text.raw.len - 2 },
			       &number))
		return identity_of_number(number);
	return scalar->text.raw.len ? (struct identity){ .text = text_id_of(making, field) }
				    : absent;
}

static inline struct identity pid_of(struct making making)
{
	return identity_of(making, FIELD_PID, identity_of_number(making.origin->default_pid));
}

static inline uint32_t thread_of_any(struct making making)
{
	struct identity pid = pid_of(making);

	return origin_thread(making.origin, pid, identity_of(making, FIELD_TID, pid));
}

/* Takes the args out of the event buffer, for an event that becomes something else. */
static inline struct str lift_args(struct making making)
{
	struct buffer *events = &making.event_buffer->events, *args = &making.origin->context->args;

	buffer_reset(args, EVENT_BUFFER_FULL_BYTES);
	buffer_append_str(args, str_after(buffer_str(events),
					  making.fields->event_offset + sizeof(struct event)));
	events->len = making.fields->event_offset;
	return buffer_str(args);
}

static inline struct chrome_verdict skipped(struct making making)
{
	making.event_buffer->events.len = making.fields->event_offset;
	making.origin->counts->reasons[REASON_UNSUPPORTED]++;
	return done;
}

struct chrome_verdict chrome_emit_metadata(struct making making, struct chrome_tables *tables);
struct chrome_verdict chrome_emit_counters(struct making making, struct event header);
