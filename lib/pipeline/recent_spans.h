/* lib/pipeline/recent_spans.h: the fingerprints of the latest spans, in memory, by which live steps
 * recognise repeats. */
#pragma once

#include "lib/timeline/traces.h"

struct recent_spans {
	struct span_history history;
	struct buffer generations[2]; /* the newer first */
};

/* It starts with the last spans before `segment`. */
void recent_spans_init(struct recent_spans *spans, const char *state_dir, uint64_t segment);
void recent_spans_free(struct recent_spans *spans);
