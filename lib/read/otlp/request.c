#include "lib/read/otlp/request.h"

#include <errno.h>

#include "lib/read/otlp/decoder.h"

/* Of the ScopeSpans in a ResourceSpans, and of the spans in a ScopeSpans. */
#define LIST_TAG OTLP_BYTES_TAG(OTLP_SCOPE_SPANS_SPANS)
/* The instants of a request may take this many times its size, and max_event_bytes more. An event
 * with a time and a name stays below that, but an empty one grows 60 times. */
#define MAX_INSTANT_GROWTH 8

/* Returns the first malformed field outside the spans, or NULL. */
static const char *find_malformed(enum otlp_message message, struct str bytes)
{
	struct wire wire = wire_of(bytes);
	const char *start = wire.at, *found = NULL;
	/* Spans are passed over. No byte equals the other value. */
	unsigned passed_tag = message == OTLP_SCOPE_SPANS ? LIST_TAG : UINT8_MAX + 1;

	for (struct wire_field field;
	     !found && otlp_next_past(&wire, passed_tag, &field, &start);) {
		if (message == OTLP_REQUEST)
			found = field.tag == OTLP_BYTES_TAG(OTLP_REQUEST_RESOURCE_SPANS)
					? find_malformed(OTLP_RESOURCE_SPANS, field.bytes)
					: NULL;
		else if (field.tag != LIST_TAG)
			found = otlp_find_malformed(message, str_between(start, wire.at));
		else if (message == OTLP_RESOURCE_SPANS)
			found = find_malformed(OTLP_SCOPE_SPANS, field.bytes);
	}
	return wire.failed ? start : found;
}

/* Stores all of a ResourceSpans or ScopeSpans but its list. */
static struct otlp_stored store_head(struct origin *origin, enum otlp_message message,
				     struct str bytes)
{
	struct buffer *head = &origin->context->args;
	struct wire wire = wire_of(bytes);
	const char *start = wire.at;

	head->len = 0;
	for (struct wire_field field; otlp_next_past(&wire, LIST_TAG, &field, &start);) {
		if (field.tag == LIST_TAG)
			continue;
		if (head->len + (size_t)(wire.at - start) > OTLP_MAX_RESOURCE_BYTES)
			return (struct otlp_stored){ 0 };
		buffer_append_str(head, str_between(start, wire.at));
	}
	return otlp_store(origin, message, buffer_str(head));
}

static COLD void count_rejection(struct otlp_decoder *decoder, struct otlp_outcome *outcome)
{
	if (!outcome->rejected++)
		error_set(&outcome->first_rejection, -EBADMSG, "%s", decoder->cause);
	origin_reject(decoder->origin, decoder->reason, outcome->position, decoder->cause);
}

static void read_scope_spans(struct otlp_decoder *decoder, struct str bytes,
			     struct otlp_outcome *outcome)
{
	struct origin *origin = decoder->origin;
	struct wire wire = wire_of(bytes);

	decoder->scope = store_head(origin, OTLP_SCOPE_SPANS, bytes);
	for (struct str span; otlp_find_item(&wire, LIST_TAG, &span);) {
		decoder->cause = NULL;
		decoder->saw_bad_utf8 = false;
		if (likely(decoder->resource.text && decoder->scope.text))
			otlp_read_span(decoder, span);
		else
			otlp_reject(decoder, REASON_TOO_LARGE,
				    "a span's resource or scope is larger than 256 KiB");
		if (unlikely(decoder->cause)) {
			count_rejection(decoder, outcome);
			continue;
		}
		outcome->accepted++;
		origin_count_received(origin);
		origin->counts->reasons[REASON_BAD_UTF8] += decoder->saw_bad_utf8;
		event_buffer_flush_if_full(origin->context->event_buffer);
	}
}

static void read_resource_spans(struct otlp_decoder *decoder, struct str bytes,
				struct otlp_outcome *outcome)
{
	struct wire wire = wire_of(bytes);
	bool is_stored = false;

	for (struct wire_field scope; wire_find(&wire, LIST_TAG, &scope);) {
		/* A resource without spans makes no process. */
		if (!wire_first(scope.bytes, LIST_TAG).tag)
			continue;
		if (!is_stored)
			decoder->resource = store_head(decoder->origin, OTLP_RESOURCE_SPANS, bytes);
		is_stored = true;
		read_scope_spans(decoder, scope.bytes, outcome);
	}
}

int otlp_read_request(struct origin *origin, struct str request, struct otlp_outcome *outcome,
		      struct error *error)
{
	struct event_buffer *event_buffer = origin->context->event_buffer;
	struct otlp_decoder decoder = { .origin = origin,
					.catalog = event_buffer->catalog,
					.out = &event_buffer->events,
					.scratch = &event_buffer->scratch,
					.max_instant_bytes = MAX_INSTANT_GROWTH * request.len +
							     origin->context->max_event_bytes };
	const char *malformed = find_malformed(OTLP_REQUEST, request);
	struct wire wire = wire_of(request);

	otlp_prepare_cache(&decoder, request.len);
	if (malformed)
		return error_set(error, -EBADMSG, "at byte %td: %s", malformed - request.data,
				 OTLP_MALFORMED_TEXT);
	for (struct wire_field field;
	     wire_find(&wire, OTLP_BYTES_TAG(OTLP_REQUEST_RESOURCE_SPANS), &field);)
		read_resource_spans(&decoder, field.bytes, outcome);
	return 0;
}
