#include "lib/timeline/carry.h"

enum carried_kind {
	THREAD_BEGINS,
	ASYNC_BEGINS,
	NAMES,
	COUNTERS,
	LOSSES
};

static const struct {
	size_t max_count;
	int64_t max_age_ns;
} limits[] = {
	[THREAD_BEGINS] = { CARRY_MAX_BEGINS, CARRY_BEGIN_MAX_AGE_NS },
	[ASYNC_BEGINS] = { CARRY_MAX_BEGINS, CARRY_BEGIN_MAX_AGE_NS },
	[NAMES] = { CARRY_MAX_NAMES, INT64_MAX },
	[COUNTERS] = { CARRY_MAX_COUNTERS, CARRY_COUNTER_MAX_AGE_NS },
	[LOSSES] = { CARRY_MAX_LOSSES, INT64_MAX },
};

static enum carried_kind kind_of(const struct event *event)
{
	if (event->kind == EVENT_BEGIN)
		return event_is_async(event) ? ASYNC_BEGINS : THREAD_BEGINS;
	return event->kind == EVENT_PROPERTY  ? NAMES
	       : event->kind == EVENT_COUNTER ? COUNTERS
					      : LOSSES;
}

/* By the process's own clock while it sends, and by ours once it is silent. */
static int64_t age_ns(const struct carry *carry, const struct event *event)
{
	const struct roster_process *process = roster_process_of(carry->roster, event->thread);

	if (event->kind == EVENT_LOSS)
		return 0;
	if (event->kind == EVENT_PROPERTY)
		return carry->now_ns - event->ts_ns;
	if (process->timed)
		return process->last_ns - event_extras(event).began_ns;
	return carry->now_ns - process->seen_ns;
}

/* A process that leaks begins loses its own, and not the older ones of the others. */
static void key_of(const void *context, const struct event *event, struct sort_key *key)
{
	const struct carry *carry = context;
	bool leaks = event->kind == EVENT_BEGIN &&
		     roster_process_of(carry->roster, event->thread)->unended >
			     (CARRY_MAX_BEGINS >> carry->halvings) / 4;

	*key = (struct sort_key){ { kind_of(event), leaks, sort_word(age_ns(carry, event)) } };
}

void carry_init(struct carry *carry, const struct roster *roster, int64_t now_ns,
		const char *scratch_dir)
{
	*carry = (struct carry){
		.roster = roster,
		.now_ns = now_ns,
		.offers = { .key_of = key_of,
			    .key_context = carry,
			    .memory_bytes = MiB,
			    .scratch_dir = scratch_dir },
	};
}

void carry_offer(struct carry *carry, const struct event *event)
{
	sorter_add(&carry->offers, event);
}

/* A carried property's time is when its owner was last present. Every process gets at least one,
 * so that its begins and counters can age. */
void carry_offer_properties(struct carry *carry)
{
	const struct roster *roster = carry->roster;

	for (uint32_t thread = 1; thread < roster->thread_count; thread++) {
		const struct roster_process *process = roster_process_of(roster, thread);

		for (enum property property = 0; property < PROPERTY_COUNT; property++) {
			bool of_thread = property_is_of_thread(property);
			struct event event = { .thread = thread,
					       .source = process->source,
					       .property = property,
					       .ts_ns = of_thread ? roster->threads[thread].seen_ns
								  : process->seen_ns };

			if ((of_thread || process->first_thread == thread) &&
			    roster_get_property(roster, &event))
				carry_offer(carry, &event);
		}
	}
}

struct event *carry_next(struct carry *carry, bool *kept)
{
	struct event *event = sorter_next(&carry->offers);

	if (!event)
		return NULL;

	enum carried_kind kind = kind_of(event);
	/* Its texts go with it. */
	size_t bytes = event->size + catalog_text(carry->roster->catalog, event->name).len;

	if (kind != carry->kind) {
		carry->kind = kind;
		carry->count = carry->bytes = 0;
	}
	*kept = carry->count < limits[kind].max_count >> carry->halvings &&
		age_ns(carry, event) <= limits[kind].max_age_ns &&
		carry->bytes < CARRY_MAX_BYTES_PER_KIND >> carry->halvings;
	if (*kept) {
		carry->count++;
		carry->bytes += bytes;
	}
	return event;
}
