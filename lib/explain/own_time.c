#include "lib/explain/own_time.h"

/* A request that runs for longer than this without a wait has a sample in that time. */
#define MAX_UNSAMPLED_NS (25 * NS_PER_MS)
/* Without samples, it has a hold if it runs for longer than this. */
#define MAX_UNHELD_NS (50 * NS_PER_MS)
/* A shorter run in a callee is part of the wait for it, unless it has a sample. */
#define MIN_CALLEE_RUN_NS NS_PER_MS
/* A thread counts as sampled for this long around each sample. */
#define SAMPLED_AROUND_NS (10 * NS_PER_SECOND)

/* A span in its thread. The times below are on its process's clock. */
struct place {
	struct explanation *explanation;
	struct causes *causes;
	struct activity *activity;
	uint32_t index, entry, thread;
	const struct request_span *span;
	const struct thread_activity *known;
	uint32_t running; /* a label */
};

struct interval {
	int64_t from_ns, to_ns;
};

#define EACH_ITEM(item, place, kind, interval)                                            \
	EACH_ACTIVITY(item, (place)->activity, (place)->thread, kind, (interval).from_ns, \
		      (interval).to_ns)

static struct place place_of(const struct explanation *explanation, uint32_t index)
{
	const struct request *request = &explanation->request;
	const struct request_span *span = &request->spans[index];
	uint32_t thread = request->spans[span->entry].thread;

	return (struct place){ .explanation = (struct explanation *)explanation,
			       .causes = (struct causes *)&explanation->causes,
			       .activity = request->activity,
			       .index = index,
			       .entry = span->entry,
			       .thread = thread,
			       .span = span,
			       .known = activity_of_thread(request->activity, thread) };
}

static struct interval within(struct interval outer, const struct activity_item *item)
{
	return (struct interval){ MAX(outer.from_ns, item->start_ns),
				  MIN(outer.to_ns, item->end_ns) };
}

static int64_t length_of(struct interval interval)
{
	return interval.to_ns - interval.from_ns;
}

static bool is_own(const struct place *place, const struct activity_item *item)
{
	return request_owns(&place->explanation->request, place->entry, item);
}

static struct cause_part part_in(const struct place *place, enum cause_kind kind, uint32_t index)
{
	const struct request *request = &place->explanation->request;
	const struct request_span *span = &request->spans[index];

	return (struct cause_part){
		.key = { .kind = kind,
			 .service = span->label.service,
			 .pattern = span->label.pattern,
			 .callee = span->entry == request->root
					   ? 0
					   : request->spans[span->entry].label.pattern },
		.span = span->label.name,
		.host = span->label.host,
		.call = { index, request->tree.nodes[index].after },
		.is_call = index != request->root &&
			   (span->entry != request->root || span_is_call(span))
	};
}

/* A thread runs for a request, whichever of its calls is under way. */
static struct cause_part work_part(const struct place *place, enum cause_kind kind)
{
	const struct request *request = &place->explanation->request;
	uint32_t index = place->index;

	if (span_is_call(place->span) && index != place->entry)
		index = request->tree.nodes[index].parent;
	return part_in(place, kind, request->spans[index].stands_for);
}

/* `wait` may be NULL. */
static void add_wait(const struct place *place, struct interval interval, const struct wait *wait)
{
	const struct request_span *span = place->span;
	struct cause_part part =
		span_is_call(span)
			? part_in(place, CAUSE_WAIT,
				  span->callee == SPAN_NO_NODE ? place->index : span->callee)
			: work_part(place, CAUSE_WAIT);

	if (span_is_call(span) && span->callee == SPAN_NO_NODE) {
		part.key.target = span->label.peer || !wait ? span->label.peer : wait->target;
		part.key.query = span->label.query;
		part.is_call = true;
	} else if (!span_is_call(span) && wait) {
		part.key.on = wait->on;
		part.key.target = wait->target;
		if (wait->target)
			part.call = (struct call_range){ (uintptr_t)wait, (uintptr_t)(wait + 1) };
	}
	part.running = part.key.target ? 0 : place->running;
	part.ns = length_of(interval);
	causes_add(place->causes, &part);
}

/* Whatever the thread was doing, it stopped for the collector. */
static void add_around_gc(const struct place *place, struct interval interval,
			  struct cause_part part, uint32_t allocator)
{
	struct cause_part gc = part;
	struct activity_item pause;

	gc.key.kind = CAUSE_GC;
	gc.running = 0;
	gc.frame = allocator;
	EACH_ITEM(pause, place, ACTIVITY_GC, interval)
	gc.ns += length_of(within(interval, &pause));
	part.ns = length_of(interval) - gc.ns;

	struct activity_item profile;

	if ((gc.ns || part.key.kind == CAUSE_GC) &&
	    activity_find(place->activity, place->thread, ACTIVITY_ALLOCATIONS, interval.from_ns,
			  interval.to_ns, &profile)) {
		gc.allocation =
			(struct allocation){ profile.allocator, profile.bytes, profile.all_bytes };
		if (part.key.kind == CAUSE_GC)
			part.allocation = gc.allocation;
	}
	causes_add(place->causes, &gc);
	causes_add(place->causes, &part);
}

static void name_culprit(const struct place *place, const struct activity_item *item,
			 struct cause_part *part)
{
	struct explanation *explanation = place->explanation;
	struct labeller *labeller = explanation->request.labeller;
	const struct catalog *catalog = place->activity->catalog;
	char digits[TRACE_ID_DIGITS];

	part->key.by_no_request = item->owner == OWNER_NONE;
	if (item->owner != OWNER_SPAN)
		return;
	span_id_put(span_id_put(digits, item->trace_id.halves[0]), item->trace_id.halves[1]);
	if (explanation->culprits.count < CAUSES_MAX)
		part->key.by_trace =
			1 + intern_text(&explanation->culprits,
					item->trace_name ? catalog_text(catalog, item->trace_name)
							 : (struct str){ digits, sizeof(digits) });
	part->by = (uint32_t)spilled_map_get(
		explanation->request_names,
		request_name_key(item->trace_id,
				 explanation->request.tree.nodes[place->entry].process));
	if (!part->by)
		part->by = labeller_add(labeller, catalog_text(catalog, item->request));
}

/* `item` says for whom and in which function. It may be NULL. */
static void add_work(const struct place *place, struct interval interval, enum cause_kind kind,
		     const struct activity_item *item)
{
	struct cause_part part = work_part(place, kind);

	if (length_of(interval) <= 0)
		return;
	if (item && kind == CAUSE_BLOCKED)
		name_culprit(place, item, &part);
	if (item && item->is_gc && !place->known->series[ACTIVITY_GC].count)
		part.key.kind = CAUSE_GC;
	part.frame = !item ? 0 : part.key.kind == CAUSE_GC ? item->allocator : item->frame;
	part.running = kind == CAUSE_UNKNOWN ? place->running : 0;
	add_around_gc(place, interval, part, item ? item->allocator : 0);
}

/* The hold says what the sample does not. */
static struct activity_item in_hold(struct activity_item sample, const struct activity_item *hold)
{
	struct activity_item item = sample.owner == OWNER_UNKNOWN ? *hold : sample;

	item.request = trace_id_equal(hold->trace_id, item.trace_id) ? hold->request : 0;
	item.frame = sample.frame ? sample.frame : hold->frame;
	/* What ran before the hold did not set off a collection within it. */
	item.allocator =
		sample.allocator && (sample.allocator_ns >= hold->start_ns || !hold->allocator)
			? sample.allocator
			: hold->allocator;
	item.is_gc = sample.is_gc;
	return item;
}

/* Gives the interval to `item`, which is the only sample for it. The samples of other requests may
 * not have been kept, so a long stretch beyond it goes to `hold`, which may be NULL. */
static void add_work_near(const struct place *place, struct interval interval, enum cause_kind kind,
			  const struct activity_item *item, const struct activity_item *hold)
{
	struct interval near = interval;

	if (kind == CAUSE_BLOCKED && item->start_ns < item->end_ns) {
		if (item->start_ns - interval.from_ns > MAX_UNHELD_NS)
			near.from_ns = item->start_ns;
		if (interval.to_ns - item->end_ns > MAX_UNHELD_NS)
			near.to_ns = item->end_ns;
	}
	add_work(place, (struct interval){ interval.from_ns, near.from_ns }, kind, hold);
	add_work(place, near, kind, item);
	add_work(place, (struct interval){ near.to_ns, interval.to_ns }, kind, hold);
}

/* The interval is known to be of this kind. Each sample that agrees stands for the time until the
 * next that does. `hold` is the one that the interval lies in, or NULL. */
static void add_known_work(const struct place *place, struct interval interval,
			   enum cause_kind kind, const struct activity_item *hold)
{
	struct activity_item sample, latest = hold ? *hold : (struct activity_item){ 0 };
	int64_t since_ns = interval.from_ns;
	bool has_sample = false;

	EACH_ITEM(sample, place, ACTIVITY_SAMPLE, interval)
	{
		if (sample.start_ns < interval.from_ns ||
		    (sample.owner != OWNER_UNKNOWN &&
		     is_own(place, &sample) != (kind == CAUSE_CPU)))
			continue;
		if (has_sample) {
			add_work_near(place, (struct interval){ since_ns, sample.start_ns }, kind,
				      &latest, hold);
			since_ns = sample.start_ns;
		}
		latest = hold ? in_hold(sample, hold) : sample;
		has_sample = true;
	}
	add_work_near(place, (struct interval){ since_ns, interval.to_ns }, kind, &latest, hold);
}

static void add_blocked(const struct place *place, struct interval interval)
{
	struct activity_item hold;
	int64_t at_ns = interval.from_ns;

	EACH_ITEM(hold, place, ACTIVITY_HOLD, interval)
	{
		struct interval held = within(interval, &hold);

		add_known_work(place, (struct interval){ at_ns, held.from_ns }, CAUSE_BLOCKED,
			       NULL);
		add_known_work(place, held, CAUSE_BLOCKED, is_own(place, &hold) ? NULL : &hold);
		at_ns = held.to_ns;
	}
	add_known_work(place, (struct interval){ at_ns, interval.to_ns }, CAUSE_BLOCKED, NULL);
}

static bool is_sampled(const struct place *place, struct interval interval)
{
	struct activity_item sample;

	return activity_find(place->activity, place->thread, ACTIVITY_SAMPLE,
			     interval.from_ns - SAMPLED_AROUND_NS,
			     interval.to_ns + SAMPLED_AROUND_NS, &sample);
}

/* A pprof profile says how long a span ran but not when, so each part of its own time gets the same
 * share. */
static void add_summed(const struct place *place, struct interval interval)
{
	int64_t self_ns = place->explanation->request.tree.nodes[place->index].self_ns;
	double share = MIN((double)place->span->summed_ns / (double)MAX(self_ns, 1), 1);
	int64_t split_ns = interval.from_ns + (int64_t)(share * (double)length_of(interval));

	split_ns = MIN(split_ns, interval.to_ns);
	add_work(place, (struct interval){ interval.from_ns, split_ns }, CAUSE_CPU,
		 &(struct activity_item){ .frame = place->span->summed_frame });
	add_work(place, (struct interval){ split_ns, interval.to_ns }, CAUSE_UNKNOWN, NULL);
}

/* For time of which no wait, hold or sample tells. */
static void add_unsampled(const struct place *place, struct interval interval)
{
	int64_t ns = length_of(interval);

	if (ns <= 0)
		return;

	bool has_samples = is_sampled(place, interval), reports = place->known->reports_waits;
	bool is_in_callee = place->entry != place->explanation->request.root;
	bool is_call =
		span_is_call(place->span) || (reports && is_in_callee && ns < MIN_CALLEE_RUN_NS);

	if (!is_call && reports && ns <= (has_samples ? MAX_UNSAMPLED_NS : MAX_UNHELD_NS))
		add_work(place, interval, CAUSE_CPU, NULL);
	else if (is_call || reports || has_samples)
		add_wait(place, interval, NULL);
	else
		add_summed(place, interval);
}

/* Sets `end_ns` to where the other work that `sample` starts has its first break. Returns whether
 * the request ran next. */
static bool blocks(const struct place *place, struct interval interval,
		   const struct activity_item *sample, int64_t *end_ns)
{
	struct activity_item next;
	int64_t last_ns = sample->end_ns - sample->start_ns;

	for (*end_ns = sample->end_ns;
	     activity_find(place->activity, place->thread, ACTIVITY_SAMPLE, *end_ns, interval.to_ns,
			   &next) &&
	     next.start_ns - *end_ns < last_ns / 2;
	     *end_ns = next.end_ns) {
		if (is_own(place, &next))
			return true;
		last_ns = next.end_ns - next.start_ns;
	}
	*end_ns = MIN(*end_ns, interval.to_ns);
	return interval.to_ns - *end_ns <=
	       MAX(CLOCK_TOLERANCE_NS, MIN(last_ns, MAX_UNSAMPLED_NS) / 2);
}

/* For time in no hold of the request's own. `wait` is the one that it lies in, or NULL. */
static void add_by_samples(const struct place *place, struct interval interval,
			   const struct wait *wait)
{
	bool reports = place->known->reports_waits;
	struct activity_item sample;
	int64_t at_ns = interval.from_ns;

	EACH_ITEM(sample, place, ACTIVITY_SAMPLE, interval)
	{
		struct interval sampled = within(interval, &sample);
		bool is_timed = sample.owner == OWNER_UNKNOWN;
		bool is_ours =
			is_timed ? !wait && !span_is_call(place->span) : is_own(place, &sample);
		bool is_waiting = wait || (reports && span_is_call(place->span));

		/* A sample lasts until the next, but a reported wait says what happened since. */
		if (is_ours ? is_waiting && sample.start_ns < interval.from_ns
			    : is_waiting || is_timed ||
				      (reports && sample.start_ns < interval.from_ns))
			continue;
		if (wait)
			add_wait(place, (struct interval){ at_ns, sampled.from_ns }, wait);
		else
			add_unsampled(place, (struct interval){ at_ns, sampled.from_ns });
		if (is_ours)
			add_work(place, sampled, CAUSE_CPU, &sample);
		else if (blocks(place, interval, &sample, &sampled.to_ns))
			add_blocked(place, (struct interval){ sampled.from_ns, sampled.to_ns });
		else
			add_wait(place, sampled, NULL);
		place->explanation->has_timed_samples |= is_timed;
		at_ns = sample.end_ns = sampled.to_ns;
	}
	if (wait)
		add_wait(place, (struct interval){ at_ns, interval.to_ns }, wait);
	else
		add_unsampled(place, (struct interval){ at_ns, interval.to_ns });
}

/* For time in which the request is not known to be blocked. */
static void add_unblocked(const struct place *place, struct interval interval,
			  const struct wait *wait)
{
	struct activity_item hold;
	int64_t at_ns = interval.from_ns;

	EACH_ITEM(hold, place, ACTIVITY_HOLD, interval)
	{
		struct interval held = within(interval, &hold);
		bool is_ours = is_own(place, &hold);

		if (!is_ours && (wait || held.to_ns < interval.to_ns - CLOCK_TOLERANCE_NS))
			continue;
		add_by_samples(place, (struct interval){ at_ns, held.from_ns }, wait);
		add_known_work(place, held, is_ours ? CAUSE_CPU : CAUSE_BLOCKED, &hold);
		at_ns = held.to_ns;
	}
	add_by_samples(place, (struct interval){ at_ns, interval.to_ns }, wait);
}

/* Takes the part of a wait that lies at the end of `rest` off it. */
static void take_wait(const struct place *place, struct interval *rest, const struct wait *wait,
		      int64_t floor_ns)
{
	int64_t from_ns = MAX(floor_ns, wait->start_ns),
		blocked_ns = MIN(MAX(wait->end_ns - wait->blocked_ns, from_ns), rest->to_ns);

	add_blocked(place, (struct interval){ blocked_ns, rest->to_ns });
	add_unblocked(place, (struct interval){ from_ns, blocked_ns }, wait);
	rest->to_ns = from_ns;
}

void explain_own_time(struct explanation *explanation, uint32_t span, int64_t from_ns,
		      int64_t to_ns, uint32_t running)
{
	const struct request *request = &explanation->request;
	struct place place = place_of(explanation, span);
	struct interval rest = { from_ns - place.span->shift_ns, to_ns - place.span->shift_ns };

	place.running = running == SPAN_NO_NODE ? 0 : request->spans[running].label.name;
	/* The wait that ended last is the one that mattered, from its start on. */
	for (bool is_first = true; rest.to_ns > rest.from_ns; is_first = false) {
		const struct wait *ended = request_wait_until(request, place.entry, rest.to_ns),
				  *open = request_wait_after(request, place.entry, rest.to_ns);

		if (ended && ended->start_ns >= rest.to_ns)
			ended = request_wait_until(request, place.entry, rest.to_ns - 1);

		int64_t ran_ns = MAX(rest.from_ns, ended ? ended->end_ns : rest.from_ns);

		/* A caller may give up, or a child end, in the middle of a wait. */
		if (is_first && open != request->waits + request->wait_count &&
		    open->entry == place.entry && open->start_ns < rest.to_ns &&
		    ran_ns < rest.to_ns)
			take_wait(&place, &rest, open, ran_ns);
		add_unblocked(&place, (struct interval){ ran_ns, rest.to_ns }, NULL);
		rest.to_ns = ran_ns;
		if (ended && rest.to_ns > rest.from_ns)
			take_wait(&place, &rest, ended, rest.from_ns);
	}
}

static int64_t own_ns(const struct place *place, enum activity_kind kind, struct interval interval)
{
	struct activity_item item;
	int64_t ns = 0;

	EACH_ITEM(item, place, kind, interval)
	if (is_own(place, &item))
		ns += length_of(within(interval, &item));
	return ns;
}

int64_t explain_queueing(struct explanation *explanation, uint32_t entry, int64_t floor_ns,
			 struct causes *causes)
{
	struct place place = place_of(explanation, entry);
	const struct request_span *span = place.span;
	int64_t from_ns = MAX(span->start_ns - span->queued_ns, floor_ns);

	place.causes = causes;
	add_blocked(&place,
		    (struct interval){ from_ns - span->shift_ns, span->start_ns - span->shift_ns });
	return from_ns;
}

bool own_time_is_observed(const struct explanation *explanation, uint32_t span)
{
	struct place place = place_of(explanation, span);

	return place.known->reports_waits || place.known->names_owners;
}

int64_t own_time_running_ns(struct explanation *explanation, uint32_t span, int64_t from_ns,
			    int64_t to_ns)
{
	struct place place = place_of(explanation, span);
	struct interval interval = { from_ns - place.span->shift_ns, to_ns - place.span->shift_ns };
	int64_t sampled_ns = own_ns(&place, ACTIVITY_SAMPLE, interval),
		held_ns = own_ns(&place, ACTIVITY_HOLD, interval);

	return MAX(sampled_ns, held_ns);
}
