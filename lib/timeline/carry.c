/* To share a limit, each offer gets a rank: how much its process has offered up to and with it.
 * In that order it is ranked again within its sender and within its source, and the lowest ranks
 * are kept. */
#include "lib/timeline/carry.h"

/* Up to this part of a limit all ranks are equal, so that age decides among small owners. */
#define SMALL_SHARE_DIVISOR 64
/* A process that is silent for this long is likely gone, and yields to any within that part. */
#define STALE_AFTER_NS NS_PER_HOUR
#define STALE_SHARE_DIVISOR 4

static const struct {
	size_t max_count;
	int64_t max_age_ns;
} limits[] = {
	[CARRIED_THREAD_BEGINS] = { CARRY_MAX_BEGINS, CARRY_BEGIN_MAX_AGE_NS },
	[CARRIED_ASYNC_BEGINS] = { CARRY_MAX_BEGINS, CARRY_BEGIN_MAX_AGE_NS },
	[CARRIED_NAMES] = { CARRY_MAX_NAMES, INT64_MAX },
	[CARRIED_COUNTERS] = { CARRY_MAX_COUNTERS, CARRY_COUNTER_MAX_AGE_NS },
	[CARRIED_LOSSES] = { CARRY_MAX_LOSSES, INT64_MAX },
	[CARRIED_OPEN_FLOWS] = { CARRY_MAX_FLOWS, CARRY_BEGIN_MAX_AGE_NS },
	[CARRIED_FINISHED_FLOWS] = { CARRY_MAX_FLOWS, CARRY_FINISHED_FLOW_MAX_AGE_NS },
};

static enum carried_kind kind_of(const struct event *event)
{
	if (event->kind == EVENT_BEGIN)
		return event_is_async(event) ? CARRIED_ASYNC_BEGINS : CARRIED_THREAD_BEGINS;
	if (event_is_flow(event))
		return event->flags & EVENT_UNFINISHED ? CARRIED_OPEN_FLOWS
						       : CARRIED_FINISHED_FLOWS;
	return event->kind == EVENT_PROPERTY  ? CARRIED_NAMES
	       : event->kind == EVENT_COUNTER ? CARRIED_COUNTERS
					      : CARRIED_LOSSES;
}

/* Its texts go with it. */
static size_t bytes_of(const struct carry *carry, const struct event *event)
{
	return event->size + catalog_text(carry->track_table->catalog, event->name).len;
}

/* An open slice needs its names however long it is silent. */
static bool is_needed_name(const struct carry *carry, const struct event *event)
{
	return event->kind == EVENT_PROPERTY &&
	       (property_is_of_thread(event->property)
			? carry->track_table->threads[event->thread].has_open_begin
			: process_info_of(carry->track_table, event->thread)->has_open_begin);
}

/* By the process's own clock while it sends, and by ours once it is silent. */
static int64_t age_ns(const struct carry *carry, const struct event *event)
{
	const struct process_info *process = process_info_of(carry->track_table, event->thread);

	if (event->kind == EVENT_LOSS)
		return 0;
	if (event->kind == EVENT_PROPERTY)
		return is_needed_name(carry, event) ? INT64_MIN : carry->now_ns - event->ts_ns;
	if (process->has_now)
		return shifts_now_ns(carry->shifts, event, process->now_ns) -
		       event_extras(event).began_ns;
	return carry->now_ns - process->seen_ns;
}

/* The youngest first, and of names that are alike in age those of the process. */
static void key_of_offer(const void *context, const struct event *event, struct sort_key *key)
{
	const struct carry *carry = context;
	uint64_t process = catalog_process_of(carry->track_table->catalog, event->thread);
	int64_t since_ns = event_extras(event).began_ns;
	bool is_of_thread = event->kind == EVENT_PROPERTY && property_is_of_thread(event->property);

	*key = (struct sort_key){ { (uint64_t)kind_of(event) << 32 | process,
				    !is_needed_name(carry, event),
				    event->kind == EVENT_LOSS ? 0 : ~sort_word(since_ns),
				    (uint64_t)is_of_thread << 32 } };
}

/* A ranked offer has its kind in `name`, its next owner in `source`, and its age as its time. */
static void key_of_ranked(const void *context, const struct event *ranked, struct sort_key *key)
{
	(void)context;
	*key = (struct sort_key){ { (uint64_t)ranked->name << 32 | ranked->source,
				    (uint64_t)ranked->number, sort_word(ranked->ts_ns) } };
}

void carry_init(struct carry *carry, const char *scratch_dir)
{
	carry->offers = (struct sorter){ .key_of = key_of_offer,
					 .key_context = carry,
					 .memory_bytes = MiB,
					 .scratch_dir = scratch_dir };
}

static void add_usage(struct carry_usage *usage, size_t bytes)
{
	usage->count++;
	usage->bytes += bytes;
}

void carry_offer(struct carry *carry, const struct event *event)
{
	if (event->kind == EVENT_BEGIN) {
		process_info_of(carry->track_table, event->thread)->has_open_begin = true;
		carry->track_table->threads[event->thread].has_open_begin = true;
	}
	add_usage(&carry->offered[kind_of(event)], bytes_of(carry, event));
	sorter_add(&carry->offers, event);
}

/* A carried property's time is when its owner was last present. Every process gets at least one,
 * so that its begins and counters can age. */
static void offer_properties_of(struct carry *carry, uint32_t thread)
{
	const struct track_table *track_table = carry->track_table;
	const struct process_info *process = process_info_of(track_table, thread);
	bool is_first = process->first_thread == thread;

	for (enum property property = 0; property < PROPERTY_COUNT; property++) {
		bool of_thread = property_is_of_thread(property);
		struct event event = { .thread = thread,
				       .source = process->source,
				       .property = property,
				       .ts_ns = of_thread ? track_table->threads[thread].seen_ns
							  : process->seen_ns };

		if (!of_thread && !is_first)
			continue;

		bool has_value = track_table_get_property(track_table, &event);

		if (property == PROPERTY_MONOTONIC_SHIFT_NS)
			event.number = shifts_of_process_ns(carry->shifts, thread);
		else if (property == PROPERTY_RUNS_AHEAD)
			event.number = process->runs_ahead;
		if (has_value || event.number)
			carry_offer(carry, &event);
	}
}

void carry_offer_properties(struct carry *carry)
{
	for (uint32_t thread = 1; thread < carry->track_table->thread_count; thread++)
		offer_properties_of(carry, thread);
}

static const struct event *next_offer(struct carry *carry)
{
	const struct event *event = sorter_next(&carry->offers);

	return event && carry->is_ranked ? event + 1 : event;
}

static void free_offers(struct carry *carry)
{
	int err = sorter_free(&carry->offers);

	carry->error = carry->error ? carry->error : err;
}

enum owner {
	OWNER_SENDER,
	OWNER_SOURCE,
	OWNER_ALL
};

static uint32_t owner_of(const struct carry *carry, const struct event *event, enum owner owner)
{
	const struct catalog *catalog = carry->track_table->catalog;

	if (owner == OWNER_SENDER)
		return catalog_process(catalog, catalog_process_of(catalog, event->thread)).owner;
	return owner == OWNER_SOURCE ? event->source : 0;
}

static size_t lowest_rank(const struct carry *carry, const struct event *event)
{
	int64_t seen_ns = process_info_of(carry->track_table, event->thread)->seen_ns;
	bool is_stale = carry->now_ns - seen_ns > STALE_AFTER_NS;

	return (CARRY_MAX_BYTES_PER_KIND >> carry->halvings) /
	       (is_stale ? STALE_SHARE_DIVISOR : SMALL_SHARE_DIVISOR);
}

/* Ranks the offers within the groups that they are sorted by, and sorts them by `next` owner. */
static void rank_offers(struct carry *carry, enum owner next)
{
	struct sorter ranked = { .key_of = key_of_ranked,
				 .memory_bytes = carry->offers.memory_bytes,
				 .scratch_dir = carry->offers.scratch_dir };
	struct buffer copy = { 0 };
	uint64_t group = 0;
	size_t used = 0;

	sorter_rewind(&carry->offers);
	for (const struct event *offer; (offer = next_offer(carry));) {
		enum carried_kind kind = kind_of(offer);
		struct event header = { .name = kind,
					.source = owner_of(carry, offer, next),
					.ts_ns = age_ns(carry, offer) };

		if (sorter_group(&carry->offers) != group)
			used = 0;
		group = sorter_group(&carry->offers);
		/* In bytes, of whichever limit it takes more of. */
		used += MAX(bytes_of(carry, offer),
			    CARRY_MAX_BYTES_PER_KIND / limits[kind].max_count);
		header.number = (int64_t)MAX(used, lowest_rank(carry, offer));
		buffer_reset(&copy, MiB);
		sorter_add(&ranked,
			   event_append(&copy, &header,
					(struct str){ (const char *)offer, offer->size }, NULL));
	}
	buffer_free(&copy);
	free_offers(carry);
	carry->offers = ranked;
	carry->is_ranked = true;
}

static bool has_room(const struct carry *carry, enum carried_kind kind, struct carry_usage usage)
{
	return usage.count < limits[kind].max_count >> carry->halvings &&
	       usage.bytes < CARRY_MAX_BYTES_PER_KIND >> carry->halvings;
}

void carry_rewind(struct carry *carry)
{
	bool all_fit = true;

	for (enum carried_kind kind = 0; kind < CARRIED_KIND_COUNT; kind++)
		all_fit &= has_room(carry, kind, carry->offered[kind]);
	for (enum owner next = OWNER_SENDER; next <= OWNER_ALL && !all_fit; next++)
		rank_offers(carry, next);
	sorter_rewind(&carry->offers);
}

const struct event *carry_next(struct carry *carry, bool *kept)
{
	const struct event *event = next_offer(carry);

	if (!event)
		return NULL;

	enum carried_kind kind = kind_of(event);

	*kept = has_room(carry, kind, carry->kept[kind]) &&
		age_ns(carry, event) <= limits[kind].max_age_ns;
	if (*kept)
		add_usage(&carry->kept[kind], bytes_of(carry, event));
	return event;
}

int carry_clear(struct carry *carry)
{
	free_offers(carry);
	carry_init(carry, carry->offers.scratch_dir);
	carry->is_ranked = false;
	memset(carry->offered, 0, sizeof(carry->offered));
	return carry->error;
}
