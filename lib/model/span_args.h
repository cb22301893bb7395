/* lib/model/span_args.h: the ids that a sender gives as the args trace_id, span_id and parent_id,
 * and the kind that it gives as span_kind.
 *
 * 32 or 16 hex digits are a W3C id. Any other text or number is a name, and its hash is the id. */
#pragma once

#include "lib/model/span_context.h"

/* A longer name of a trace is shown cut, though all of it makes the id. */
#define SPAN_MAX_NAME_BYTES UINT8_MAX

/* The keys in one catalog. Each is 0 if no event can have it. */
struct span_keys {
	uint32_t trace, span, parent, kind;
};

struct span_args {
	/* The ids, the kind, and the flags that say which were given and how. The rest is 0. */
	struct span_context span;
	struct str trace_name; /* with SPAN_NAMED_TRACE; valid as long as the event and its texts */
	char digits[24];       /* for a name that is an integer */
};

struct span_keys span_keys_of(const struct catalog *catalog);
/* False if the event has none of the three ids. An id that is empty, all zeros, redacted or neither
 * text nor a number counts as absent. */
bool span_args_read(const struct catalog *catalog, struct span_keys keys, const struct event *event,
		    struct span_args *found);
/* Whether the event was sent whole, with a trace id and a span id, so that no other event is needed
 * to know its span. The answer is the same as it is stored and after a timeline. */
bool event_has_own_ids(const struct catalog *catalog, struct span_keys keys,
		       const struct event *event);
/* The id of a trace that has this name on this daemon's own host. */
struct trace_id trace_id_of_name(struct str name);
/* The id that a collector gives to a named trace of another host. */
struct trace_id trace_id_on_host(struct str name, struct str host);
