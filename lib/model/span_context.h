/* lib/model/span_context.h: which trace and span a slice, instant or sample belongs to.
 *
 * The ids are binary and are stored in the event's fields, so they take no room in the catalog. */
#pragma once

#include "lib/model/event.h"

/* Both are numbered as in OTLP. */
enum span_kind {
	SPAN_KIND_UNSPECIFIED,
	SPAN_KIND_INTERNAL,
	SPAN_KIND_SERVER,
	SPAN_KIND_CLIENT,
	SPAN_KIND_PRODUCER,
	SPAN_KIND_CONSUMER,
};

enum span_status {
	SPAN_STATUS_UNSET,
	SPAN_STATUS_OK,
	SPAN_STATUS_ERROR,
};

/* A member that is all zeros is absent, and is not stored. */
struct span_context {
	uint8_t trace_id[16], span_id[8], parent_id[8];
	uint32_t flags; /* as in OTLP: the W3C trace flags, and whether the parent is remote */
	uint8_t kind, status;
};

void span_context_append(struct buffer *fields, const struct span_context *span);
struct span_context span_context_of(const struct event *event);
