/* To share a limit, each offer gets a rank: how much its process has offered up to and with it.
 * In that order it is ranked again within its sender and within its source, and the lowest ranks
 * are kept. */
#include "lib/timeline/checkpoint.h"

/* Up to this part of a limit all ranks are equal, so that age decides among small owners. */
#define SMALL_SHARE_DIVISOR 64
/* A process that is silent for this long is likely gone, and yields to any within that part. */
#define STALE_AFTER_NS NS_PER_HOUR
#define STALE_SHARE_DIVISOR 4

static const struct {
	size_t max_count;
	int64_t max_age_ns;
} limits[] = {
	[CARRIED_THREAD_BEGINS] = { CHECKPOINT_MAX_BEGINS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CARRIED_ASYNC_BEGINS] = { CHECKPOINT_MAX_BEGINS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CARRIED_NAMES] = { CHECKPOINT_MAX_NAMES, INT64_MAX },
	[CARRIED_COUNTERS] = { CHECKPOINT_MAX_COUNTERS, CHECKPOINT_COUNTER_MAX_AGE_NS },
	[CARRIED_LOSSES] = { CHECKPOINT_MAX_LOSSES, INT64_MAX },
	[CARRIED_OPEN_FLOWS] = { CHECKPOINT_MAX_FLOWS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CARRIED_FINISHED_FLOWS] = { CHECKPOINT_MAX_FLOWS, CHECKPOINT_FINISHED_FLOW_MAX_AGE_NS },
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
static size_t bytes_of(const struct checkpoint *checkpoint, const struct event *event)
{
	return event->size + catalog_text(checkpoint->track_table->catalog, event->name).len;
}

/* An open slice needs its names however long it is silent. */
static bool is_needed_name(const struct checkpoint *checkpoint, const struct event *event)
{
	return event->kind == EVENT_PROPERTY &&
	       (property_is_of_thread(event->property)
			? checkpoint->track_table->threads[event->thread].has_open_begin
			: process_info_of(checkpoint->track_table, event->thread)->has_open_begin);
}

/* By the process's own clock while it sends, and by ours once it is silent. */
static int64_t age_ns(const struct checkpoint *checkpoint, const struct event *event,
		      uint32_t order)
{
	const struct process_info *process =
		process_info_of(checkpoint->track_table, event->thread);

	if (event->kind == EVENT_LOSS)
		return 0;
	if (event->kind == EVENT_PROPERTY)
		return is_needed_name(checkpoint, event) ? INT64_MIN
							 : checkpoint->now_ns - event->ts_ns;
	if (process->has_now)
		return shifts_now_ns(checkpoint->shifts, event, order, process->now_ns) -
		       event_extras(event).began_ns;
	return checkpoint->now_ns - process->seen_ns;
}

/* The youngest first, and of names that are alike in age those of the process. */
static void key_of_candidate(const void *context, const struct event *event, struct sort_key *key)
{
	const struct checkpoint *checkpoint = context;
	uint64_t process = catalog_process_of(checkpoint->track_table->catalog, event->thread);
	int64_t since_ns = event_extras(event).began_ns;
	bool is_of_thread = event->kind == EVENT_PROPERTY && property_is_of_thread(event->property);

	*key = (struct sort_key){ { (uint64_t)kind_of(event) << 32 | process,
				    !is_needed_name(checkpoint, event),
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

void checkpoint_init(struct checkpoint *checkpoint, const char *scratch_dir)
{
	checkpoint->candidates = (struct sorter){ .key_of = key_of_candidate,
						  .key_context = checkpoint,
						  .memory_bytes = MiB,
						  .scratch_dir = scratch_dir };
}

static void add_usage(struct checkpoint_usage *usage, size_t bytes)
{
	usage->count++;
	usage->bytes += bytes;
}

void checkpoint_add_candidate(struct checkpoint *checkpoint, const struct event *event,
			      uint32_t order)
{
	if (event->kind == EVENT_BEGIN) {
		process_info_of(checkpoint->track_table, event->thread)->has_open_begin = true;
		checkpoint->track_table->threads[event->thread].has_open_begin = true;
	}
	add_usage(&checkpoint->offered[kind_of(event)], bytes_of(checkpoint, event));
	sorter_add_in_order(&checkpoint->candidates, event, order);
}

/* A carried property's time is when its owner was last present. Every process gets at least one,
 * so that its begins and counters can age. */
static void candidate_properties_of(struct checkpoint *checkpoint, uint32_t thread)
{
	const struct track_table *track_table = checkpoint->track_table;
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
			event.number = shifts_of_process_ns(checkpoint->shifts, thread);
		else if (property == PROPERTY_RUNS_AHEAD)
			event.number = process->runs_ahead;
		if (has_value || event.number)
			checkpoint_add_candidate(checkpoint, &event, 0);
	}
}

void checkpoint_add_properties(struct checkpoint *checkpoint)
{
	for (uint32_t thread = 1; thread < checkpoint->track_table->thread_count; thread++)
		candidate_properties_of(checkpoint, thread);
}

static const struct event *next_candidate(struct checkpoint *checkpoint, uint32_t *order)
{
	const struct event *event = sorter_next(&checkpoint->candidates);

	if (!event)
		return NULL;
	*order = sorter_order_of(event);
	return checkpoint->is_ranked ? event + 1 : event;
}

static void free_candidates(struct checkpoint *checkpoint)
{
	int err = sorter_free(&checkpoint->candidates);

	checkpoint->error = checkpoint->error ? checkpoint->error : err;
}

enum owner {
	OWNER_SENDER,
	OWNER_SOURCE,
	OWNER_ALL
};

static uint32_t owner_of(const struct checkpoint *checkpoint, const struct event *event,
			 enum owner owner)
{
	const struct catalog *catalog = checkpoint->track_table->catalog;

	if (owner == OWNER_SENDER)
		return catalog_process(catalog, catalog_process_of(catalog, event->thread)).owner;
	return owner == OWNER_SOURCE ? event->source : 0;
}

static size_t lowest_rank(const struct checkpoint *checkpoint, const struct event *event)
{
	int64_t seen_ns = process_info_of(checkpoint->track_table, event->thread)->seen_ns;
	bool is_stale = checkpoint->now_ns - seen_ns > STALE_AFTER_NS;

	return (CHECKPOINT_MAX_BYTES_PER_KIND >> checkpoint->halvings) /
	       (is_stale ? STALE_SHARE_DIVISOR : SMALL_SHARE_DIVISOR);
}

/* Ranks the offers within the groups that they are sorted by, and sorts them by `next` owner. */
static void rank_candidates(struct checkpoint *checkpoint, enum owner next)
{
	struct sorter ranked = { .key_of = key_of_ranked,
				 .memory_bytes = checkpoint->candidates.memory_bytes,
				 .scratch_dir = checkpoint->candidates.scratch_dir };
	struct buffer copy = { 0 };
	uint64_t group = 0;
	size_t used = 0;
	uint32_t order;

	sorter_rewind(&checkpoint->candidates);
	for (const struct event *candidate; (candidate = next_candidate(checkpoint, &order));) {
		enum carried_kind kind = kind_of(candidate);
		struct event header = { .name = kind,
					.source = owner_of(checkpoint, candidate, next),
					.ts_ns = age_ns(checkpoint, candidate, order) };

		if (sorter_group(&checkpoint->candidates) != group)
			used = 0;
		group = sorter_group(&checkpoint->candidates);
		/* In bytes, of whichever limit it takes more of. */
		used += MAX(bytes_of(checkpoint, candidate),
			    CHECKPOINT_MAX_BYTES_PER_KIND / limits[kind].max_count);
		header.number = (int64_t)MAX(used, lowest_rank(checkpoint, candidate));
		buffer_reset(&copy, MiB);
		sorter_add_in_order(
			&ranked,
			event_append(&copy, &header,
				     (struct str){ (const char *)candidate, candidate->size },
				     NULL),
			order);
	}
	buffer_free(&copy);
	free_candidates(checkpoint);
	checkpoint->candidates = ranked;
	checkpoint->is_ranked = true;
}

static bool has_room(const struct checkpoint *checkpoint, enum carried_kind kind,
		     struct checkpoint_usage usage)
{
	return usage.count < limits[kind].max_count >> checkpoint->halvings &&
	       usage.bytes < CHECKPOINT_MAX_BYTES_PER_KIND >> checkpoint->halvings;
}

void checkpoint_rewind(struct checkpoint *checkpoint)
{
	bool all_fit = true;

	for (enum carried_kind kind = 0; kind < CARRIED_KIND_COUNT; kind++)
		all_fit &= has_room(checkpoint, kind, checkpoint->offered[kind]);
	for (enum owner next = OWNER_SENDER; next <= OWNER_ALL && !all_fit; next++)
		rank_candidates(checkpoint, next);
	sorter_rewind(&checkpoint->candidates);
}

const struct event *checkpoint_next(struct checkpoint *checkpoint, uint32_t *order, bool *kept)
{
	const struct event *event = next_candidate(checkpoint, order);

	if (!event)
		return NULL;

	enum carried_kind kind = kind_of(event);

	*kept = has_room(checkpoint, kind, checkpoint->kept[kind]) &&
		age_ns(checkpoint, event, *order) <= limits[kind].max_age_ns;
	if (*kept)
		add_usage(&checkpoint->kept[kind], bytes_of(checkpoint, event));
	return event;
}

int checkpoint_clear(struct checkpoint *checkpoint)
{
	free_candidates(checkpoint);
	checkpoint_init(checkpoint, checkpoint->candidates.scratch_dir);
	checkpoint->is_ranked = false;
	memset(checkpoint->offered, 0, sizeof(checkpoint->offered));
	return checkpoint->error;
}
