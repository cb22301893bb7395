/* lib/explain/explanation.h: why one request took as long as it did. */
#pragma once

#include "lib/explain/causes.h"
#include "lib/explain/request.h"

struct explanation {
	struct request request;
	/* By request_name_key(): the label of a request that may have held up others. */
	struct spilled_map *request_names;

	struct causes causes; /* they add up to the request's length */
	/* What held its thread until it began, for which it may have queued. */
	struct causes queued;
	int64_t queued_ns;
	struct interner culprits; /* the ids of other traces */
	uint32_t left_running;    /* the longest span that outlasts it, or SPAN_NO_NODE */
	bool has_timed_samples;   /* some were matched by time alone */
};

/* The id of the trace whose work a cause is, or an empty text. */
static inline struct str culprit_of(const struct explanation *explanation,
				    const struct cause *cause)
{
	return cause->key.by_trace ? interner_text(&explanation->culprits, cause->key.by_trace - 1)
				   : STR("");
}

static inline uint64_t request_name_key(struct trace_id trace_id, uint32_t process)
{
	return hash_pair(process, trace_id_hash(trace_id));
}
