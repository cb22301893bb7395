/* lib/explain/span_label.h: what an explanation calls a span, and which spans are the same call. */
#pragma once

#include "lib/write/services.h"

/* Texts of a `struct labeller`; 0 is the empty one. */
struct span_label {
	uint32_t name;    /* with the path, if the span is named only by its HTTP method */
	uint32_t pattern; /* the name without ids */
	uint32_t service;
	uint32_t host;  /* only if a collector had the span from another daemon */
	uint32_t peer;  /* of a client span */
	uint32_t query; /* a database's, without its values */
};

/* Past it, each new text becomes one placeholder. */
#define LABELLER_MAX_BYTES (6 * MiB)

struct labeller {
	struct interner texts;
	struct services services;
	struct buffer name, pattern;
};

void labeller_init(struct labeller *labeller, const struct track_table *track_table);
/* A long text is cut. It must not point into the labeller. */
uint32_t labeller_add(struct labeller *labeller, struct str text);
struct span_label label_span(struct labeller *labeller, const struct event *span);
void labeller_free(struct labeller *labeller);

/* Valid until the next text is added. */
static inline struct str labeller_text(const struct labeller *labeller, uint32_t text)
{
	return interner_text(&labeller->texts, text);
}
