/* lib/read/span_builder.h: what the readers of Jaeger's and Zipkin's JSON share.
 *
 * They describe one span at a time. It becomes an OTLP request and is read as one, so that it gets
 * the same redaction and limits. */
#pragma once

#include "lib/model/span_context.h"
#include "lib/read/document.h"

/* A list of keys for document_find(). */
#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Set `document` and zero the rest. */
struct span_builder {
	struct document *document;

	/* The span. span_builder_begin() clears all this. */
	const char *at;      /* where it starts in the document */
	const char *problem; /* why it will be rejected */
	struct span_context context;
	int64_t start_ns, dur_ns;
	struct buffer name, scope_name, scope_version, status_message;
	struct buffer fields; /* further fields of the Span */

	struct buffer key, text, request;
	struct map contents; /* of recent spans, by their ids and start */
};

/* Takes the span's object, and finds its members as document_find() does. False if the document
 * cannot be read further. */
bool span_builder_begin(struct span_builder *builder, struct json_scanner *scanner,
			const char *const *keys, const char **found);
/* Accepts or rejects the span. `resource` holds the fields of a Resource. */
void span_builder_end(struct span_builder *builder, struct str resource);
void span_builder_free(struct span_builder *builder);

/* In all of these, `at` is where a value starts, or NULL for one that is missing. */

/* Returns a string's text, or any other value as written, in `into`. */
struct str span_builder_text(struct span_builder *builder, const char *at, struct buffer *into);
/* An id may lack leading zeros, and one that is not hex is hashed. These return false or 0 if it
 * is missing, empty or all zeros. `flags` may get SPAN_SHORT_TRACE_ID. */
bool span_builder_trace_id(struct span_builder *builder, const char *at, struct trace_id *id,
			   uint16_t *flags);
uint64_t span_builder_span_id(struct span_builder *builder, const char *at);
/* Reads a number or a string. 0 if it is no integer. */
int64_t span_builder_integer(struct span_builder *builder, const char *at);
/* Reads microseconds, as a number or a string. False if there are none in range. */
bool span_builder_time(struct span_builder *builder, const char *at, int64_t *ns);
/* These set parts of the span, or its problem. It needs both its ids and its start. */
void span_builder_identify(struct span_builder *builder, const char *trace_id, const char *span_id,
			   const char *parent_id);
void span_builder_set_times(struct span_builder *builder, const char *start, const char *duration);

/* It ignores case. */
bool span_builder_is_word(struct str text, const char *word);
/* True if the tag is one in which OpenTelemetry's exporters put another part of a span. It is then
 * stored as that part. */
bool span_builder_take_tag(struct span_builder *builder, struct str key, struct str value);
/* Notes the scanner's error, if it has one, as the span's problem. */
void span_builder_check(struct span_builder *builder, const struct json_scanner *scanner);

/* Scans the array or object at `at`. If it is missing, the scanner is at an empty one. */
struct json_scanner span_builder_scan(const struct span_builder *builder, const char *at,
				      char bracket);
