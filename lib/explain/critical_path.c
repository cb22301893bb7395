#include "lib/explain/critical_path.h"

#include "lib/explain/own_time.h"

/* A span on the path, of which the time from `from_ns` to `to_ns` is still to be explained. */
struct step {
	uint32_t span;
	uint32_t next, end; /* in `children` */
	uint32_t running;   /* the child that outlasts it and began last, or SPAN_NO_NODE */
	int64_t from_ns, to_ns;
	bool is_at_end;
};

/* A trace can be as deep as it is large, so the steps are a list and not a recursion. */
struct walk {
	struct explanation *explanation;
	struct request_span *spans;
	struct step *steps;
	size_t depth, step_capacity;
	uint32_t *children; /* of each step, the last to end first */
	size_t child_capacity;
};

static int compare_ends(const void *first, const void *second, void *context)
{
	const struct request_span *spans = context;
	uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;

	return spans[a].end_ns != spans[b].end_ns ? DESCENDING(spans[a].end_ns, spans[b].end_ns)
						  : ASCENDING(a, b);
}

static void enter(struct walk *walk, uint32_t span, int64_t from_ns, int64_t to_ns)
{
	uint32_t first = walk->depth ? walk->steps[walk->depth - 1].end : 0, end = first;

	EACH_CHILD(child, &walk->explanation->request.tree, span)
	{
		const struct request_span *candidate = &walk->spans[child];

		/* Nobody waits for the consumer of a message. */
		if (candidate->start_ns >= candidate->end_ns ||
		    (candidate->kind == SPAN_KIND_CONSUMER &&
		     walk->spans[span].kind != SPAN_KIND_CLIENT))
			continue;
		ARRAY_RESERVE(walk->children, walk->child_capacity, end + 1ul);
		walk->children[end++] = child;
	}
	if (end - first > 1)
		qsort_r(walk->children + first, end - first, sizeof(*walk->children), compare_ends,
			walk->spans);
	ARRAY_RESERVE(walk->steps, walk->step_capacity, walk->depth + 1);
	walk->steps[walk->depth++] =
		(struct step){ span, first, end, SPAN_NO_NODE, from_ns, to_ns, true };
	walk->spans[span].critical_ns = to_ns - from_ns;
}

/* Clocks are not exact, so a child that ends a little late may still have been awaited. */
static bool nearly_ends_by(const struct walk *walk, const struct step *step,
			   const struct request_span *child)
{
	int64_t late_ns = child->end_ns - step->to_ns, ns = child->end_ns - child->start_ns;

	if (late_ns <= CLOCK_TOLERANCE_NS)
		return late_ns < ns / 2 || late_ns < NS_PER_MS / 2;
	if (own_time_is_observed(walk->explanation, step->span))
		return false;
	return late_ns < ns / (step->is_at_end ? 10 : 2);
}

/* The child whose end is nearest to the step's time, or SPAN_NO_NODE. */
static uint32_t find_awaited(struct walk *walk, struct step *step)
{
	uint32_t late = SPAN_NO_NODE;

	for (; step->next < step->end; step->next++) {
		uint32_t index = walk->children[step->next];
		const struct request_span *child = &walk->spans[index];

		if (child->end_ns <= step->from_ns)
			break;
		if (child->start_ns >= step->to_ns)
			continue;
		if (child->end_ns <= step->to_ns)
			return late != SPAN_NO_NODE && walk->spans[late].end_ns - step->to_ns <
							       step->to_ns - child->end_ns
				       ? late
				       : index;
		if (nearly_ends_by(walk, step, child))
			late = index;
		else if (step->is_at_end && child->kind != SPAN_KIND_PRODUCER &&
			 (step->running == SPAN_NO_NODE ||
			  child->start_ns > walk->spans[step->running].start_ns))
			step->running = index;
	}
	return late;
}

/* The wait that ended after `ns` and by the step's time, if it says what it was for. */
static const struct wait *named_wait_since(const struct walk *walk, const struct step *step,
					   int64_t ns)
{
	const struct request_span *span = &walk->spans[step->span];
	const struct wait *wait = request_wait_until(&walk->explanation->request, span->entry,
						     step->to_ns - span->shift_ns);

	return wait && wait->on && !span_is_call(span) &&
			       wait->end_ns + span->shift_ns > ns + CLOCK_TOLERANCE_NS
		       ? wait
		       : NULL;
}

/* Whether the span gave up on the child that outlasts it, rather than leaving it to run. */
static bool gave_up(struct walk *walk, const struct step *step, uint32_t awaited)
{
	const struct request_span *span = &walk->spans[step->span],
				  *entry = &walk->spans[span->entry];
	int64_t start_ns = MAX(walk->spans[step->running].start_ns, step->from_ns);
	int64_t since_ns =
		awaited == SPAN_NO_NODE ? start_ns : MAX(start_ns, walk->spans[awaited].end_ns);
	int64_t ns = step->to_ns - since_ns;

	if (ns < (step->to_ns - start_ns) / 4 ||
	    own_time_running_ns(walk->explanation, step->span, since_ns, step->to_ns) > ns / 2)
		return false;
	if (span->kind == SPAN_KIND_CLIENT || entry->is_aborted || span->is_open ||
	    span->end_ns > step->to_ns + CLOCK_TOLERANCE_NS)
		return true;

	const struct wait *wait = named_wait_since(walk, step, since_ns);

	if (span->is_error || entry->is_error)
		return !wait || !wait->target;
	return !wait && own_time_is_observed(walk->explanation, step->span);
}

static void explain_back_to(struct walk *walk, struct step *step, int64_t ns)
{
	explain_own_time(walk->explanation, step->span, ns, step->to_ns,
			 step->is_at_end ? step->running : SPAN_NO_NODE);
	step->to_ns = ns;
	step->is_at_end = false;
}

static void take_step(struct walk *walk, struct step *step)
{
	const struct request_span *span = &walk->spans[step->span];
	uint32_t index = find_awaited(walk, step);

	if (step->is_at_end && step->running != SPAN_NO_NODE && gave_up(walk, step, index))
		index = step->running;
	if (index == SPAN_NO_NODE) {
		explain_back_to(walk, step, step->from_ns);
		return;
	}

	const struct request_span *child = &walk->spans[index];
	const struct wait *wait = named_wait_since(walk, step, child->end_ns);

	/* The child ran beside something longer that has no span. */
	if (wait && wait->start_ns + span->shift_ns < child->end_ns - CLOCK_TOLERANCE_NS) {
		explain_back_to(walk, step, MAX(wait->start_ns + span->shift_ns, step->from_ns));
		return;
	}

	int64_t from_ns = MAX(child->start_ns, step->from_ns),
		to_ns = MIN(child->end_ns, step->to_ns);

	explain_back_to(walk, step, to_ns);
	step->to_ns = index == span->callee && from_ns > step->from_ns
			      ? explain_queueing(walk->explanation, index, step->from_ns,
						 &walk->explanation->causes)
			      : from_ns;
	enter(walk, index, from_ns, to_ns);
}

static uint32_t find_left_running(const struct request *request)
{
	int64_t latest_ns = request->spans[request->root].end_ns + CLOCK_TOLERANCE_NS;
	uint32_t found = SPAN_NO_NODE;

	for (uint32_t i = request->root + 1; i < request->tree.nodes[request->root].after; i++)
		if (request->spans[i].end_ns > latest_ns) {
			latest_ns = request->spans[i].end_ns;
			found = i;
		}
	return found != SPAN_NO_NODE && request->spans[found].callee != SPAN_NO_NODE
		       ? request->spans[found].callee
		       : found;
}

void explain_request(struct explanation *explanation)
{
	struct request *request = &explanation->request;
	const struct request_span *root = &request->spans[request->root];
	struct walk walk = { .explanation = explanation, .spans = request->spans };

	causes_clear(&explanation->causes);
	causes_clear(&explanation->queued);
	interner_free(&explanation->culprits);
	explanation->has_timed_samples = false;
	for (enter(&walk, request->root, root->start_ns, root->end_ns); walk.depth;) {
		struct step *step = &walk.steps[walk.depth - 1];

		if (step->to_ns > step->from_ns)
			take_step(&walk, step);
		else
			walk.depth--;
	}
	causes_finish(&explanation->causes, root->end_ns - root->start_ns);
	explanation->queued_ns =
		request->tree.nodes[request->root].is_entry
			? root->start_ns - explain_queueing(explanation, request->root,
							    -EVENT_MAX_NS, &explanation->queued)
			: 0;
	causes_finish(&explanation->queued, explanation->queued_ns);
	explanation->left_running = find_left_running(request);
	free(walk.steps);
	free(walk.children);
}
