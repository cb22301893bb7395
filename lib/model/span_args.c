#include "lib/model/span_args.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/base/utf8.h"
#include "lib/model/args.h"

struct span_keys span_keys_of(const struct catalog *catalog)
{
	struct span_keys keys = { .trace = catalog_find_text(catalog, STR(SPAN_TRACE_ID_KEY)) };

	if (keys.trace) {
		keys.span = catalog_find_text(catalog, STR(SPAN_SPAN_ID_KEY));
		keys.parent = catalog_find_text(catalog, STR(SPAN_PARENT_ID_KEY));
		keys.kind = catalog_find_text(catalog, STR(SPAN_KIND_KEY));
	}
	return keys;
}

/* Empty if the value is no id. 17 and "17" are the same. */
static struct str text_of(struct arg arg, char *digits, size_t size)
{
	if (arg.type == ARG_INTEGER && arg.integer)
		return (struct str){ digits,
				     (size_t)snprintf(digits, size, "%" PRId64, arg.integer) };
	if ((arg.type != ARG_STRING && arg.type != ARG_NUMBER) || str_is(arg.text, REDACTED_TEXT))
		return STR("");
	for (size_t i = 0; i < arg.text.len; i++)
		if (arg.text.data[i] != '0')
			return arg.text;
	return STR("");
}

static uint64_t span_id_of(struct arg arg)
{
	char digits[sizeof(((struct span_args *)0)->digits)];
	struct str text = text_of(arg, digits, sizeof(digits));
	uint64_t id;

	if (!text.len)
		return 0;
	return span_id_parse(text, &id) ? id : hash_str(text, 0) | 1;
}

static struct trace_id hash_of_name(struct str name, uint64_t seed)
{
	return (struct trace_id){ { hash_str(name, seed), hash_str(name, ~seed) } };
}

struct trace_id trace_id_of_name(struct str name)
{
	return hash_of_name(name, 0);
}

struct trace_id trace_id_on_host(struct str name, struct str host)
{
	return hash_of_name(name, hash_str(host, 0));
}

static void read_trace_id(struct arg arg, struct span_args *found)
{
	struct str text = text_of(arg, found->digits, sizeof(found->digits));
	struct span_context *span = &found->span;
	uint64_t low;

	if (!text.len)
		return;
	span->flags |= SPAN_TRACE_ID_IN_ARGS;
	if (span_id_parse(text, &low)) {
		span->flags |= SPAN_SHORT_TRACE_ID;
		span->trace_id = (struct trace_id){ { 0, low } };
	} else if (!trace_id_parse(text, &span->trace_id)) {
		span->flags |= SPAN_NAMED_TRACE;
		span->trace_id = trace_id_of_name(text);
		found->trace_name = utf8_prefix(text, SPAN_MAX_NAME_BYTES);
	}
}

bool span_args_read(const struct catalog *catalog, struct span_keys keys, const struct event *event,
		    struct span_args *found)
{
	struct arg trace = { 0 }, span = { 0 }, parent = { 0 };
	struct str args = event_args(event), kind = STR("");

	for (const char *at = args.data; at < str_end(args);) {
		struct arg arg = arg_take_whole(catalog, &at);

		if (!arg.key)
			continue;
		if (arg.key == keys.trace)
			trace = arg;
		else if (arg.key == keys.span)
			span = arg;
		else if (arg.key == keys.parent)
			parent = arg;
		else if (arg.key == keys.kind && arg.type == ARG_STRING)
			kind = arg.text;
	}
	found->span = (struct span_context){ 0 };
	found->trace_name = STR("");
	if (likely(!trace.key && !span.key && !parent.key))
		return false;
	read_trace_id(trace, found);
	if ((found->span.span_id = span_id_of(span)))
		found->span.flags |= SPAN_SPAN_ID_IN_ARGS;
	if ((found->span.parent_id = span_id_of(parent)))
		found->span.flags |= SPAN_PARENT_ID_IN_ARGS;
	if (kind.len && event->kind != EVENT_INSTANT)
		found->span.kind = (uint8_t)span_kind_of_name(kind);
	return found->span.flags;
}

bool event_has_own_ids(const struct catalog *catalog, struct span_keys keys,
		       const struct event *event)
{
	const unsigned in_args = SPAN_TRACE_ID_IN_ARGS | SPAN_SPAN_ID_IN_ARGS;
	const struct span_context *span = span_context_of(event);
	struct span_args found;

	if (event->kind > EVENT_INSTANT || event->count > 1 ||
	    event->flags & (EVENT_CONTINUED | EVENT_CONTINUES | EVENT_UNFINISHED))
		return false;
	if (span && span->flags & SPAN_OWN_EVENT)
		return true;
	if (event->kind != EVENT_SLICE)
		return false;
	if (span)
		return !(span->flags & (SPAN_DERIVED_ID | SPAN_ON_THREAD)) &&
		       (!(span->flags & SPAN_SPAN_ID_IN_ARGS) ||
			(span->flags & in_args) == in_args);
	return keys.trace && keys.span && span_args_read(catalog, keys, event, &found) &&
	       (found.span.flags & in_args) == in_args;
}
