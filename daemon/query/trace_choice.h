/* daemon/query/trace_choice.h: --trace, which picks one trace by its id or by a prefix of that. */
#pragma once

#include "lib/base/error.h"
#include "lib/model/span_context.h"
#include "lib/timeline/timeline.h"

struct trace_choice;

/* `text` is borrowed. It may be a whole traceparent header. */
struct trace_choice *trace_choice_new(const char *text);
/* False for an event as it is read, if it cannot be in the trace or affect what is. */
bool trace_choice_may_need(struct trace_choice *choice, const struct event *event);
/* The same as a filter, which needs no catalog. NULL if `choice` is. */
struct event_filter *trace_choice_filter(struct trace_choice *choice);
/* Looks through a closed timeline. Returns 0 or a negative errno from the scratch files. */
int trace_choice_search(struct trace_choice *choice, struct timeline *timeline);
/* Fails unless the search has found exactly one trace. */
int trace_choice_decide(struct trace_choice *choice, struct error *error);
/* Looks through the timeline again, for the times of that trace's spans, if it has samples or
 * pauses. Returns as the search.
 */
int trace_choice_find_samples(struct trace_choice *choice, struct timeline *timeline);
/* Whether a drained event is in that trace, or is a pause or a sample that goes by time during one
 * of its spans. */
bool trace_choice_has(const struct trace_choice *choice, const struct event *event);
/* Takes NULL too. */
void trace_choice_free(struct trace_choice *choice);

/* These three choose among the ids that summaries give, instead of among events. */

/* The id or prefix that was given, without the rest of a header. */
struct str trace_choice_wanted(const struct trace_choice *choice);
/* Takes an id that is the wanted one, or starts with it. */
void trace_choice_offer(struct trace_choice *choice, struct str id, bool is_exact);
/* As trace_choice_decide(). It appends the chosen id to `id`. */
int trace_choice_decide_offered(struct trace_choice *choice, struct buffer *id,
				struct error *error);
