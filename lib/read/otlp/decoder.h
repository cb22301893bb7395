/* lib/read/otlp/decoder.h: turns the protobuf of one span into events, in place in the event
 * buffer.
 *
 * JSON_PADDING_BYTES can be read after any input here. span_context.h describes the result. */
#pragma once

#include "lib/model/args.h"
#include "lib/model/span_context.h"
#include "lib/read/otlp/redact.h"
#include "lib/read/otlp/resource.h"

struct otlp_decoder {
	struct origin *origin;
	struct catalog *catalog;
	struct buffer *out, *scratch; /* the event buffer's */
	struct otlp_attribute_cache *cache;
	struct otlp_stored resource, scope;
	size_t instant_bytes, max_instant_bytes; /* of the whole request */

	/* Of the current span. */
	const char *cause; /* NULL unless it is to be rejected */
	enum reason reason;
	bool saw_bad_utf8;
	char cause_text[80];
};

/* Only the first cause counts. */
static inline void otlp_reject(struct otlp_decoder *decoder, enum reason reason, const char *cause)
{
	if (decoder->cause)
		return;
	decoder->reason = reason;
	decoder->cause = cause;
}

static inline void otlp_reject_malformed(struct otlp_decoder *decoder)
{
	otlp_reject(decoder, REASON_BAD_PROTOBUF, "a span's protobuf is malformed");
}

/* span.c: appends the span and its instants, or sets `cause` and appends nothing. */
void otlp_read_span(struct otlp_decoder *decoder, struct str bytes);

/* details.c: puts the details of a span or of an event before its attributes, which are the end of
 * the output from `args_start`. `changed` holds fields that the event cannot show as they came.
 * False if there are no details. */
bool otlp_insert_details(struct otlp_decoder *decoder, size_t args_start, enum otlp_message message,
			 struct str bytes, struct str changed);

/* attributes.c */
/* Sets `cache`. */
void otlp_prepare_cache(struct otlp_decoder *decoder, size_t request_bytes);
/* `outer` is at an attribute. Appends it as an arg, and perhaps some that follow it. */
void otlp_read_attributes(struct otlp_decoder *decoder, struct otlp_attribute_list *list,
			  struct wire *outer);
/* Appends all those of the list's message. */
void otlp_read_attribute_list(struct otlp_decoder *decoder, struct otlp_attribute_list list);
void otlp_append_string(struct otlp_decoder *decoder, uint32_t key, struct str text);
void otlp_append_base64(struct otlp_decoder *decoder, uint32_t key, struct str bytes);
/* The text itself if it is valid, or else a repaired copy in the scratch buffer. */
struct str otlp_valid_text(struct otlp_decoder *decoder, struct str text);

/* A text that is in the cache is known to be valid UTF-8. */
ALWAYS_INLINE uint32_t otlp_add_text(struct otlp_decoder *decoder, struct str text)
{
	struct recent_text *cached = catalog_cache_slot(decoder->catalog, text);

	return likely(catalog_cache_matches(decoder->catalog, cached, text))
		       ? cached->id
		       : catalog_add_padded_text(decoder->catalog, otlp_valid_text(decoder, text));
}
