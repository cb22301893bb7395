/* daemon/terminal/cause_rows.h: shows a cause in words and as JSON. */
#pragma once

#include "daemon/base/json.h"
#include "lib/explain/causes.h"

struct cause_view {
	const struct labeller *labeller;
	/* The labels of the request, which a sentence need not repeat. Each may be 0. */
	uint32_t service, pattern, host;
};

/* Appends a label so that it cannot act on a terminal. */
void append_label(struct buffer *out, const struct labeller *labeller, uint32_t label);
/* Appends " on web-1", unless the label is 0. */
void append_host(struct buffer *out, const struct labeller *labeller, uint32_t host);
/* What follows the cause's kind: "by POST /report (9a0c...) in buildReport, src/report.ts:48".
 * `culprit` is the id of the trace that it names, if any. */
void append_cause(struct buffer *out, struct cause_view view, const struct cause *cause,
		  struct str culprit);
/* Appends its time, its share of `whole_ns` and its kind, in columns. */
void append_cause_columns(struct buffer *out, const struct cause *cause, int64_t whole_ns);
/* `index` counts from the largest cause. */
bool cause_is_worth_a_row(size_t index, int64_t ns, int64_t whole_ns);
/* Appends a row for all that have none, unless it is not worth one either. */
void append_smaller_causes(struct buffer *out, size_t count, int64_t ns, int64_t whole_ns);
struct json_object *cause_as_json(const struct labeller *labeller, const struct cause *cause,
				  struct str culprit);
