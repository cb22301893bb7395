#include "lib/model/span_context.h"

#include <strings.h>

#include "lib/base/decimal.h"
#include "lib/model/args.h"

const char sample_no_span_field[] = { EVENT_FIELD_NO_SPAN, EVENT_FIELD_TYPE_BYTES, 0 };

bool event_is_error(const struct catalog *catalog, const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (span && span->status == SPAN_STATUS_ERROR)
		return true;
	if (event->kind == EVENT_SAMPLE || !event->args_bytes)
		return false;

	uint32_t key = catalog_find_text(catalog, STR("error"));
	enum arg_type type = key ? args_find(NULL, event_args(event), key).type : ARG_END;

	return type != ARG_END && type != ARG_FALSE && type != ARG_NULL;
}

bool span_has_thread(const struct catalog *catalog, const struct event *span)
{
	return catalog_thread(catalog, span->thread).number != ID_ABSENT &&
	       !event_field_find_text(event_fields(span), EVENT_FIELD_RESOURCE);
}

const char *span_kind_name(unsigned kind)
{
	static const char *const names[SPAN_KIND_COUNT] = { "internal", "internal", "server",
							    "client",   "producer", "consumer" };

	return names[kind < SPAN_KIND_COUNT ? kind : 0];
}

enum span_kind span_kind_of_name(struct str name)
{
	for (unsigned kind = SPAN_KIND_INTERNAL; kind < SPAN_KIND_COUNT; kind++)
		if (name.len == strlen(span_kind_name(kind)) &&
		    !strncasecmp(name.data, span_kind_name(kind), name.len))
			return kind;
	return SPAN_KIND_UNSPECIFIED;
}

void span_fields_append(struct buffer *out, const struct span_context *span, struct str trace_name)
{
	buffer_commit(out, span_context_put(buffer_room(out, SPAN_CONTEXT_FIELD_BYTES), span));
	if (trace_name.len)
		event_field_append(out, (struct event_field){ EVENT_FIELD_TRACE_NAME,
							      EVENT_FIELD_TYPE_BYTES, trace_name });
}

void sample_fields_append(struct buffer *out, const struct span_context *span,
			  struct str trace_name)
{
	span_fields_append(out,
			   &(struct span_context){ .trace_id = span->trace_id,
						   .span_id = span->span_id,
						   .flags = span->flags & SPAN_TRACE_FORM_FLAGS },
			   trace_name);
}

struct str span_attributes(const struct event *event, struct str *details)
{
	const struct span_context *span = span_context_of(event);
	struct str args = event_args(event);

	*details = STR("");
	if (!span || !(span->flags & SPAN_HAS_DETAILS) || !args.len)
		return args;

	const char *at = args.data;
	struct arg first = arg_take_whole(NULL, &at);

	if (first.type != ARG_OBJECT)
		return args;
	*details = first.text;
	return str_between(at, str_end(args));
}

/* Spreads the eight nibbles of four bytes over eight, and turns each into its digit. */
ALWAYS_INLINE char *put_eight_digits(char *at, uint32_t bytes)
{
	const uint64_t ones = UINT64_C(0x0101010101010101);
	uint64_t spread = bytes;

	spread = (spread | spread << 16) & UINT64_C(0x0000ffff0000ffff);
	spread = (spread | spread << 8) & UINT64_C(0x00ff00ff00ff00ff);
	spread = (spread >> 4 | spread << 8) & 0x0f * ones;
	return put_u64(at,
		       spread + '0' * ones + ((spread + 6 * ones) >> 4 & ones) * ('a' - '9' - 1));
}

char *span_id_put(char *at, uint64_t id)
{
	return put_eight_digits(put_eight_digits(at, (uint32_t)id), (uint32_t)(id >> 32));
}

bool span_id_parse(struct str text, uint64_t *id)
{
	uint64_t value = 0;

	if (text.len != SPAN_ID_DIGITS)
		return false;
	for (size_t i = 0; i < SPAN_ID_DIGITS; i++) {
		int digit = hex_digit(text.data[i]);

		if (digit < 0)
			return false;
		value = value << 4 | (unsigned)digit;
	}
	*id = __builtin_bswap64(value);
	return true;
}

bool trace_id_parse(struct str text, struct trace_id *id)
{
	uint64_t high, low;

	if (text.len != TRACE_ID_DIGITS ||
	    !span_id_parse((struct str){ text.data, SPAN_ID_DIGITS }, &high) ||
	    !span_id_parse(str_after(text, SPAN_ID_DIGITS), &low))
		return false;
	*id = (struct trace_id){ { high, low } };
	return true;
}

struct str trace_id_text(const struct event *event, char digits[TRACE_ID_DIGITS])
{
	const struct span_context *span = span_context_of(event);
	char *at = digits;

	if (span->flags & SPAN_NAMED_TRACE)
		return event_field_find(event_fields(event), EVENT_FIELD_TRACE_NAME);
	if (!(span->flags & SPAN_SHORT_TRACE_ID))
		at = span_id_put(at, span->trace_id.halves[0]);
	return str_between(digits, span_id_put(at, span->trace_id.halves[1]));
}
