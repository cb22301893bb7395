/* lib/model/saved_span.h: how a Chrome JSON or NDJSON file holds what viewers have no place for.
 *
 * A span of a trace is an async begin and end with an id of its own, so that it may overlap any
 * other. Each event with a span context has a member SAVED_SPAN_KEY, an object of these:
 *
 *	trace, id, parent	32, 16 and 16 hex digits
 *	name			of a named trace
 *	kind, status, otlp_flags, flags		the numbers of `struct span_context`
 *	resource, scope		the number of an earlier definition
 *	as			the phase that it is read as: "X", "B" or "i". "E" is the end of an
 *"X", whose begin has "dur" added			how many of the first args are only for
 *viewers renamed			which of the other args have SAVED_SPAN_RENAMED before their
 *key bytes, not_finite	which strings stand for those, by their place among all `entries` of the
 *other args, nested ones included
 *
 * Lists count from 0 and ascend. What is 0 or empty is left out. In a metadata event the member is
 * a definition: `resource` or `scope`, and its OTLP/JSON in `json`. A number may be defined again.
 */
#pragma once

#include "lib/model/span_context.h"

#define SAVED_SPAN_KEY "traced_span"
/* In an item of a profile's `spans` whose trace has a name: the 32 digits of the id, which may
 * depend on a host. */
#define SAVED_SPAN_TRACE_KEY "traced_trace"
#define SAVED_SPAN_ORPHAN_KEY "traced.orphan"
#define SAVED_SPAN_RENAMED "attribute."
/* Definitions are numbered from 1 up to this. */
#define SAVED_SPAN_MAX_DEFINITIONS 4096

/* Whether a file gives `key` a meaning of its own among the args of an event with these flags. */
static inline bool saved_span_reserves(struct str key, unsigned flags)
{
	return (str_is(key, SPAN_TRACE_ID_KEY) && !(flags & SPAN_TRACE_ID_IN_ARGS)) ||
	       (str_is(key, SPAN_SPAN_ID_KEY) && !(flags & SPAN_SPAN_ID_IN_ARGS)) ||
	       (str_is(key, SPAN_PARENT_ID_KEY) && !(flags & SPAN_PARENT_ID_IN_ARGS)) ||
	       (str_is(key, SPAN_DETAILS_KEY) && flags & SPAN_HAS_DETAILS) ||
	       str_is(key, SAVED_SPAN_ORPHAN_KEY) || str_is(key, "traced");
}
