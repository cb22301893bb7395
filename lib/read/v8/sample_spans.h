/* lib/read/v8/sample_spans.h: the span that each sample of a V8 profile ran for.
 *
 *	"spans": [{"trace_id": "..", "span_id": ".."}, ...], "sampleSpans": [0, -1, ...]
 *
 * `sampleSpans` has an index into `spans` for each sample, or -1 if it ran for no span, or null if
 * that is not known. */
#pragma once

#include "lib/read/document.h"

/* For the `spans` of one profile or chunk. A span with W3C ids takes 47 bytes. */
#ifndef SAMPLE_SPANS_MAX_BYTES
#define SAMPLE_SPANS_MAX_BYTES (8 * MiB)
#endif

/* Set the first two to where the values start, or to NULL, and zero the rest. */
struct sample_spans {
	const char *spans_at, *indexes_at;

	struct buffer fields; /* those of each span, back to back */
	struct buffer ends;   /* for each span, a uint32_t: where its fields end */
	struct json_scanner indexes;
	bool is_open;
};

/* Checks both arrays, which must be valid JSON. Returns NULL, or what is wrong with them. */
const char *sample_spans_open(struct sample_spans *spans, struct origin *origin,
			      const char *text_end, size_t sample_count, struct document *document);
/* The fields of the next sample. Call it only if `is_open`, and once for each sample. */
struct str sample_spans_next(struct sample_spans *spans);
void sample_spans_free(struct sample_spans *spans);
