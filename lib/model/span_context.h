/* lib/model/span_context.h: which trace and span a slice, instant or sample belongs to.
 *
 * A span is a slice with a span context. An instant with one belongs to the span `span_id`, and has
 * no parent id. The context is always an event's first field, so it is found without a search.
 *
 * A sample has a context if its sender names the span that was running, with only the two ids and
 * the form of the trace id. It has EVENT_FIELD_NO_SPAN in that place if the sender says that none
 * was, and neither if the sender does not say. Either way it stays in its thread's lane of samples.
 *
 * The other parts of an OpenTelemetry span are stored like this:
 *
 *	attributes	args. A double is an ARG_NUMBER that does not look like an integer, and an
 *			empty value is ARG_NULL
 *	events		instants that follow the span, with SPAN_OWN_EVENT and a count of 0
 *	resource	EVENT_FIELD_RESOURCE: the OTLP/JSON of a ResourceSpans without its
 *scopeSpans
 *	scope		EVENT_FIELD_SCOPE: that of a ScopeSpans without its spans. Its name is also
 *the category all else	the details: an object under SPAN_DETAILS_KEY, which is the first arg. Its
 *keys are status_message, trace_state, links, dropped_attributes_count, dropped_events_count,
 *dropped_links_count, end_time_unix_nano (an end before the start) and unknown_fields (protobuf, as
 *bytes). Each link is an object of trace_id, span_id, trace_state, attributes,
 *dropped_attributes_count, flags and unknown_fields. A key whose value is zero or empty is left
 *out. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/event.h"

#define SPAN_DETAILS_KEY "otel"
/* The args from which the timeline makes a span context, and under which files show one. */
#define SPAN_TRACE_ID_KEY "trace_id"
#define SPAN_SPAN_ID_KEY "span_id"
#define SPAN_PARENT_ID_KEY "parent_id"
#define SPAN_KIND_KEY "span_kind"

/* Both are numbered as in OTLP. */
enum span_kind {
	SPAN_KIND_UNSPECIFIED,
	SPAN_KIND_INTERNAL,
	SPAN_KIND_SERVER,
	SPAN_KIND_CLIENT,
	SPAN_KIND_PRODUCER,
	SPAN_KIND_CONSUMER,
	SPAN_KIND_COUNT,
};

enum span_status {
	SPAN_STATUS_UNSET,
	SPAN_STATUS_OK,
	SPAN_STATUS_ERROR,
};

/* In `otlp_flags`: the sender knows whether the parent is in another process, and it is. */
#define SPAN_OTLP_KNOWS_PARENT 0x100u
#define SPAN_OTLP_REMOTE_PARENT 0x300u

/* These bits are stored, so never reuse one. */
enum span_flag {
	SPAN_HAS_DETAILS = 1 << 0,
	SPAN_OWN_EVENT = 1 << 1, /* an instant that came inside its span, and repeats with it */
	/* The event has that id among its args, so a writer does not add it. */
	SPAN_TRACE_ID_IN_ARGS = 1 << 2,
	SPAN_SPAN_ID_IN_ARGS = 1 << 3,
	SPAN_PARENT_ID_IN_ARGS = 1 << 4,
	SPAN_DERIVED_ID = 1 << 5,     /* the sender gave no span id */
	SPAN_SHORT_TRACE_ID = 1 << 6, /* given as 16 digits; the first 8 bytes are 0 */
	/* The trace id is a hash of the host and of the text in EVENT_FIELD_TRACE_NAME. */
	SPAN_NAMED_TRACE = 1 << 7,
	/* It stays in its thread's lane, because only the thread's nesting gives its parent. */
	SPAN_ON_THREAD = 1 << 8,
	SPAN_PARENT_ELSEWHERE = 1 << 9,  /* its parent was found in another process */
	SPAN_LENGTH_ESTIMATED = 1 << 10, /* of a sample, whose length a timeline has estimated */
};

/* The ids hold their bytes in the order of their hex digits, whatever the machine's byte order. */
struct trace_id {
	uint64_t halves[2];
} __attribute__((packed));

struct __attribute__((packed, may_alias)) span_context {
	struct trace_id trace_id;
	uint64_t span_id, parent_id; /* `parent_id` is 0 in a root */
	uint32_t otlp_flags;
	uint8_t kind, status;
	uint16_t flags;
};

#define SPAN_TRACE_FORM_FLAGS (SPAN_SHORT_TRACE_ID | SPAN_NAMED_TRACE)
#define SPAN_CONTEXT_FIELD_BYTES (EVENT_FIELD_HEAD_BYTES + sizeof(struct span_context))
#define SPAN_ID_DIGITS 16
#define TRACE_ID_DIGITS 32

/* NULL if it has none. */
ALWAYS_INLINE const struct span_context *span_context_of(const struct event *event)
{
	if (likely(!(event->flags & EVENT_HAS_FIELDS)))
		return NULL;

	const char *first = event_fields(event).data;

	return *first == EVENT_FIELD_SPAN_CONTEXT
		       ? (const struct span_context *)(first + EVENT_FIELD_HEAD_BYTES)
		       : NULL;
}

/* The fields of a sample that ran for no span. */
#define SAMPLE_NO_SPAN_FIELDS ((struct str){ sample_no_span_field, sizeof(sample_no_span_field) })
extern const char sample_no_span_field[EVENT_FIELD_HEAD_BYTES];

/* Whether its sender says that it ran for no span. */
ALWAYS_INLINE bool sample_names_no_span(const struct event *sample)
{
	return unlikely(sample->flags & EVENT_HAS_FIELDS) &&
	       *event_fields(sample).data == EVENT_FIELD_NO_SPAN;
}

/* Whether its sender says nothing of its span, so that only its time can tell. */
ALWAYS_INLINE bool sample_goes_by_time(const struct event *sample)
{
	return !span_context_of(sample) && !sample_names_no_span(sample);
}

/* Whether it is a sample that was sent with its span and its length, so that no other event is
 * needed to know it. The answer is the same as it is stored and after a timeline. */
ALWAYS_INLINE bool sample_is_complete(const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	return span && event->kind == EVENT_SAMPLE &&
	       !(event->flags & (EVENT_UNFINISHED | EVENT_NOMINAL)) &&
	       !(span->flags & SPAN_LENGTH_ESTIMATED);
}

/* Whether it is sorted and written with its trace, and not in a lane. */
ALWAYS_INLINE bool event_is_in_trace(const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	return unlikely(span) && !(span->flags & SPAN_ON_THREAD) && event->kind <= EVENT_INSTANT;
}

/* Writes the first of an event's fields, in SPAN_CONTEXT_FIELD_BYTES, and returns its end. */
ALWAYS_INLINE char *span_context_put(char *at, const struct span_context *span)
{
	static const uint8_t head[] = { EVENT_FIELD_SPAN_CONTEXT, EVENT_FIELD_TYPE_BYTES,
					sizeof(*span) };

	return put_bytes(put_bytes(at, head, sizeof(head)), span, sizeof(*span));
}

ALWAYS_INLINE bool trace_id_equal(struct trace_id a, struct trace_id b)
{
	return a.halves[0] == b.halves[0] && a.halves[1] == b.halves[1];
}

/* Never 0, and the same on every run, so it may be stored. */
ALWAYS_INLINE uint64_t trace_id_hash(struct trace_id id)
{
	return hash_pair(id.halves[0], id.halves[1]) | 1;
}

/* Orders traces as their ids are shown, by the first 16 digits. Those of a short id, and of one
 * that starts with as many zeros, are its last. */
ALWAYS_INLINE uint64_t trace_id_key(struct trace_id id)
{
	return __builtin_bswap64(id.halves[0] ? id.halves[0] : id.halves[1]);
}

/* Whether a request enters a process at this span. */
ALWAYS_INLINE bool span_is_entry(const struct span_context *span)
{
	return !span->parent_id || span->kind == SPAN_KIND_SERVER ||
	       span->kind == SPAN_KIND_CONSUMER || span->flags & SPAN_PARENT_ELSEWHERE ||
	       (span->otlp_flags & SPAN_OTLP_REMOTE_PARENT) == SPAN_OTLP_REMOTE_PARENT;
}

/* Whether its status is an error, or it has an `error` arg that is not false or null. It need not
 * be a span. */
bool event_is_error(const struct catalog *catalog, const struct event *event);
/* Whether its sender has said on which thread it ran. OTLP does not. */
bool span_has_thread(const struct catalog *catalog, const struct event *span);
/* "server", and so on. An unspecified or unknown kind is "internal". */
const char *span_kind_name(unsigned kind);
/* The reverse, in any case of letters. An unknown name is SPAN_KIND_UNSPECIFIED. */
enum span_kind span_kind_of_name(struct str name);
/* Appends a context and, unless it is empty, the name of its trace. */
void span_fields_append(struct buffer *out, const struct span_context *span, struct str trace_name);
/* The same for a sample that ran for this span. */
void sample_fields_append(struct buffer *out, const struct span_context *span,
			  struct str trace_name);
/* Splits its args into its attributes and the entries of its details. */
struct str span_attributes(const struct event *event, struct str *details);

/* Writes SPAN_ID_DIGITS lowercase digits, and returns their end. */
char *span_id_put(char *at, uint64_t id);
/* False unless `text` is SPAN_ID_DIGITS hex digits. */
bool span_id_parse(struct str text, uint64_t *id);
/* The same for TRACE_ID_DIGITS. */
bool trace_id_parse(struct str text, struct trace_id *id);
/* The trace id as users see it. The result points into `digits` or into the event. */
struct str trace_id_text(const struct event *event, char digits[TRACE_ID_DIGITS]);
