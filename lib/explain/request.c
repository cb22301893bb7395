#include "lib/explain/request.h"

#include "lib/base/alloc.h"
#include "lib/base/decimal.h"
#include "lib/explain/named_args.h"
#include "lib/explain/profile_sums.h"

/* A request that begins later than this after its caller gave up did not queue for so long. */
#define MAX_UNREPORTED_QUEUE_NS (30 * NS_PER_SECOND)
#define MAX_TRANSIT_NS NS_PER_SECOND

enum {
	HTTP_BAD_REQUEST = 400,
	HTTP_GATEWAY_TIMEOUT = 504,
	GRPC_CANCELLED = 1,
	GRPC_DEADLINE_EXCEEDED = 4,
};

static int64_t microseconds_arg(const struct catalog *catalog, const struct event *event,
				const char *key)
{
	struct arg arg = arg_named(catalog, event, key);
	struct fixed_point us = { .whole = arg.integer };

	if (arg.type == ARG_NUMBER && !decimal_to_fixed_point(arg.text, 0, &us))
		return 0;
	return MAX(MIN(us.whole, EVENT_MAX_NS / 2 / NS_PER_US), 0) * NS_PER_US;
}

static void add_wait(struct request *request, const struct event *event)
{
	const struct catalog *catalog = request->tree.catalog;
	int64_t waited_ns = microseconds_arg(catalog, event, "waited_us");
	int64_t blocked_ns = MIN(waited_ns, microseconds_arg(catalog, event, "blocked_us"));
	struct str on = arg_named(catalog, event, "on").text;
	struct str target =
		first_string_arg(catalog, event, (const char *const[]){ "peer", "path", NULL });

	ARRAY_RESERVE(request->waits, request->wait_capacity, request->wait_count + 1);
	request->waits[request->wait_count++] = (struct wait){
		/* The loop does not sleep before an immediate, so the rest was the request's own.
		 */
		.start_ns = event->ts_ns - (str_is(on, "immediate") ? blocked_ns : waited_ns),
		.end_ns = event->ts_ns,
		.blocked_ns = blocked_ns,
		.span_id = span_context_of(event)->span_id,
		.thread = event->thread,
		.on = labeller_add(request->labeller, on),
		.target = labeller_add(request->labeller, target),
	};
}

void request_add(struct request *request, const struct event *event)
{
	if (event->kind == EVENT_SLICE && request->tree.count < REQUEST_MAX_SPANS)
		span_tree_add(&request->tree, event, 0);
	else if (event->kind == EVENT_INSTANT && request->wait_count < REQUEST_MAX_WAITS)
		add_wait(request, event);
	else
		request->left_out++;
}

/* A framework's instrumentation wraps a request in spans that last to its end, and say nothing. */
static bool is_wrapper(const struct request *request, uint32_t index)
{
	const struct span_node *node = &request->tree.nodes[index];
	const struct request_span *span = &request->spans[index],
				  *entry = &request->spans[span->entry];
	struct str scope = catalog_text(request->tree.catalog, node->category);

	return span->entry != index && span->kind <= SPAN_KIND_INTERNAL &&
	       (str_starts_with(scope, "@opentelemetry/instrumentation-") ||
		str_starts_with(scope, "@fastify/otel")) &&
	       (node->end_ns > entry->end_ns - CLOCK_TOLERANCE_NS ||
		node->end_ns - node->start_ns >= (entry->end_ns - entry->start_ns) / 4 * 3);
}

static bool has_callees_status(const struct catalog *catalog, const struct event *call)
{
	static const char *const keys[] = { "status", "http.response.status_code",
					    "http.status_code" };
	int64_t grpc = arg_named(catalog, call, "rpc.grpc.status_code").integer;

	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		int64_t status = arg_named(catalog, call, keys[i]).integer;

		/* A proxy gives this one for a callee that is late. */
		if (status >= HTTP_BAD_REQUEST)
			return status != HTTP_GATEWAY_TIMEOUT;
	}
	return grpc > GRPC_CANCELLED && grpc != GRPC_DEADLINE_EXCEEDED;
}

static void describe(struct request *request, uint32_t index)
{
	const struct catalog *catalog = request->tree.catalog;
	const struct span_node *node = &request->tree.nodes[index];
	const struct event *event = span_tree_event(&request->tree, node);
	const struct span_context *context = span_context_of(event);
	struct request_span *span = &request->spans[index];

	*span = (struct request_span){
		.start_ns = node->start_ns,
		.end_ns = node->end_ns,
		.label = label_span(request->labeller, event),
		.entry = index == request->root || node->is_entry
				 ? index
				 : request->spans[node->parent].entry,
		.callee = SPAN_NO_NODE,
		.kind = context->kind,
		.is_error = event_is_error(catalog, event),
		.is_aborted = arg_named(catalog, event, "aborted").type == ARG_TRUE,
		.is_open = event->flags & (EVENT_UNFINISHED | EVENT_CONTINUES),
	};
	span->is_answered = span->is_error && has_callees_status(catalog, event);
	span->stands_for =
		is_wrapper(request, index) ? request->spans[node->parent].stands_for : index;
	span->label = request->spans[span->stands_for].label;
	if (index != request->root)
		span->depth = request->spans[node->parent].depth + (span->stands_for == index);
	map_add(&request->node_of_span, context->span_id, index + 1);
	span->summed_ns =
		profile_sums_of_span(&request->activity->sums, context, &span->summed_frame);

	struct request_span *entry = &request->spans[span->entry];

	/* Ids find the thread even where the spans and the samples came as two processes. */
	if (!entry->thread)
		entry->thread = activity_thread_of_span(request->activity, context->trace_id,
							context->span_id);
}

/* Whether the callee is later than its call allows. A caller that gave up may have ended before its
 * callee did, or even began. */
static bool is_late(const struct request *request, const struct request_span *call,
		    const struct request_span *span, int64_t spare_ns)
{
	if (call->kind != SPAN_KIND_CLIENT || span->kind == SPAN_KIND_CONSUMER || call->is_open)
		return false;
	if (!call->is_error || call->is_answered)
		return (spare_ns >= 0 ? span->end_ns : span->start_ns) >
		       call->end_ns + CLOCK_TOLERANCE_NS;
	return span->start_ns - call->end_ns >
	       (activity_of_thread(request->activity, span->thread)->reports_waits
			? span->queued_ns + MAX_TRANSIT_NS
			: MAX_UNREPORTED_QUEUE_NS);
}

/* For how long the caller's thread ran other work before it took the answer. */
static int64_t blocked_at_end_ns(const struct request *request, const struct request_span *call)
{
	int64_t end_ns = call->end_ns - call->shift_ns;
	const struct wait *wait = request_wait_until(request, call->entry, end_ns);

	return wait && wait->end_ns > call->start_ns - call->shift_ns + CLOCK_TOLERANCE_NS
		       ? wait->blocked_ns
		       : 0;
}

/* How far to move a span of another process, so that it lies in the call that it served. */
static int64_t skew_of(const struct request *request, const struct request_span *call,
		       const struct request_span *span)
{
	int64_t spare_ns = (call->end_ns - call->start_ns) - (span->end_ns - span->start_ns);

	if (span->start_ns >= call->start_ns - CLOCK_TOLERANCE_NS &&
	    !is_late(request, call, span, spare_ns))
		return 0;

	/* The spare time went to queueing at either end, as far as their threads were held. With no
	 * better knowledge, the way there takes as long as the way back. */
	int64_t queued_ns = MAX(MIN(span->queued_ns, spare_ns), 0);
	int64_t transit_ns = MAX(spare_ns - queued_ns - blocked_at_end_ns(request, call), 0);

	return call->start_ns + queued_ns + transit_ns / 2 - span->start_ns;
}

static void shift(struct request_span *span, int64_t ns)
{
	span->start_ns += ns;
	span->end_ns += ns;
}

/* Senders give any times, and sums of shifts must not overflow. */
static void set_shift(struct request_span *span, int64_t ns)
{
	if (llabs(ns) < EVENT_MAX_NS / 4 && llabs(span->start_ns) < EVENT_MAX_NS / 2 &&
	    llabs(span->end_ns) < EVENT_MAX_NS / 2) {
		shift(span, ns - span->shift_ns);
		span->shift_ns = ns;
	}
}

static void place_children(struct request *request, uint32_t index)
{
	struct request_span *parent = &request->spans[index];
	const struct request_span *previous = NULL;

	EACH_CHILD(child, &request->tree, index)
	{
		const struct span_node *node = &request->tree.nodes[child];
		struct request_span *span = &request->spans[child];

		set_shift(span, parent->shift_ns);
		if (node->process != request->tree.nodes[index].process &&
		    llabs(span->start_ns / 4 - parent->start_ns / 4) < EVENT_MAX_NS / 16)
			set_shift(span, span->shift_ns + skew_of(request, parent, span));
		if (llabs(span->shift_ns) > llabs(request->spans[request->most_shifted].shift_ns))
			request->most_shifted = child;
		if (span->entry == child && parent->kind == SPAN_KIND_CLIENT &&
		    span->kind != SPAN_KIND_CONSUMER)
			parent->callee = child;
		/* Some SDKs round a start down to a millisecond, so calls in a row overlap. */
		if (previous && node->start_ns % NS_PER_MS == 0 &&
		    previous->end_ns > span->start_ns &&
		    previous->end_ns - NS_PER_MS < span->start_ns)
			shift(span, previous->end_ns - span->start_ns);
		if (span->stands_for != child)
			span->end_ns = MAX(MIN(span->end_ns, parent->end_ns), span->start_ns);
		previous = span;
	}
}

static int compare_waits(const void *first, const void *second)
{
	const struct wait *a = first, *b = second;

	return a->entry != b->entry     ? ASCENDING(a->entry, b->entry)
	       : a->end_ns != b->end_ns ? ASCENDING(a->end_ns, b->end_ns)
					: ASCENDING(a->start_ns, b->start_ns);
}

/* SPAN_NO_NODE for a span that is not under the root. */
static uint32_t entry_of_span(const struct request *request, uint64_t span_id)
{
	uint64_t found = map_get(&request->node_of_span, span_id);

	return found ? request->spans[found - 1].entry : SPAN_NO_NODE;
}

static void place_waits(struct request *request)
{
	uint32_t root_process = request->tree.nodes[request->root].process;

	for (size_t i = 0; i < request->wait_count; i++) {
		struct wait *wait = &request->waits[i];

		wait->entry = entry_of_span(request, wait->span_id);
		/* Under an inner span, the waits of the request around it count. */
		if (wait->entry == SPAN_NO_NODE && !request->tree.nodes[request->root].is_entry &&
		    catalog_process_of(request->tree.catalog, wait->thread) == root_process)
			wait->entry = request->root;
		if (wait->entry == SPAN_NO_NODE)
			continue;

		struct request_span *entry = &request->spans[wait->entry];

		entry->thread = wait->thread;
		if (str_is(labeller_text(request->labeller, wait->on), "request")) {
			entry->queued_ns = wait->blocked_ns;
			wait->entry = SPAN_NO_NODE;
		}
	}
	if (request->wait_count)
		qsort(request->waits, request->wait_count, sizeof(*request->waits), compare_waits);
}

void request_start_at(struct request *request, uint32_t root)
{
	uint32_t after = request->tree.nodes[root].after;

	request->root = request->most_shifted = root;
	ARRAY_RESERVE(request->spans, request->span_capacity, request->tree.count);
	for (uint32_t i = root; i < after; i++)
		describe(request, i);
	place_waits(request);
	for (uint32_t i = root; i < after; i++) {
		struct request_span *span = &request->spans[i];

		place_children(request, i);
		if (span->entry == i && !span->thread)
			span->thread = activity_thread_near(request->activity,
							    request->tree.nodes[i].thread);
	}
}

const struct wait *request_wait_after(const struct request *request, uint32_t entry, int64_t ns)
{
	const struct wait key = { .entry = entry, .end_ns = ns, .start_ns = INT64_MAX };
	size_t low = 0, high = request->wait_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_waits(&request->waits[middle], &key) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low ? request->waits + low : request->waits;
}

const struct wait *request_wait_until(const struct request *request, uint32_t entry, int64_t ns)
{
	const struct wait *after = request_wait_after(request, entry, ns);

	return after != request->waits && after[-1].entry == entry ? after - 1 : NULL;
}

bool request_owns(const struct request *request, uint32_t entry, const struct activity_item *item)
{
	if (item->owner != OWNER_SPAN || !trace_id_equal(item->trace_id, request->tree.trace_id))
		return false;

	uint32_t owner = entry_of_span(request, item->span_id);

	return owner == entry || owner == SPAN_NO_NODE;
}

void request_clear(struct request *request)
{
	span_tree_clear(&request->tree);
	/* Clearing takes as long as the largest trace so far. */
	if (request->node_of_span.capacity > 256)
		map_free(&request->node_of_span);
	map_clear(&request->node_of_span);
	request->wait_count = 0;
	request->left_out = 0;
}

int request_free(struct request *request)
{
	free(request->spans);
	free(request->waits);
	map_free(&request->node_of_span);
	return span_tree_free(&request->tree);
}
