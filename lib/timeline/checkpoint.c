/* To share a limit, each candidate gets a rank: the size of the candidates of its process up to and
 * including it. In that order they are ranked again within each sender, and then within each
 * source. The lowest ranks are kept. */
#include "lib/timeline/checkpoint.h"

/* Up to this part of a limit all ranks are equal, so that age decides among small owners. */
#define SMALL_SHARE_DIVISOR 64
/* A process that has been silent this long has probably ended. Its ranks start at this part of a
 * limit, so others come first. */
#define STALE_AFTER_NS NS_PER_HOUR
#define STALE_SHARE_DIVISOR 4

static const struct {
	size_t max_count;
	int64_t max_age_ns;
} limits[] = {
	[CANDIDATE_THREAD_BEGINS] = { CHECKPOINT_MAX_BEGINS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CANDIDATE_ASYNC_BEGINS] = { CHECKPOINT_MAX_BEGINS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CANDIDATE_NAMES] = { CHECKPOINT_MAX_NAMES, INT64_MAX },
	[CANDIDATE_COUNTERS] = { CHECKPOINT_MAX_COUNTERS, CHECKPOINT_COUNTER_MAX_AGE_NS },
	[CANDIDATE_LOSSES] = { CHECKPOINT_MAX_LOSSES, INT64_MAX },
	[CANDIDATE_OPEN_FLOWS] = { CHECKPOINT_MAX_FLOWS, CHECKPOINT_BEGIN_MAX_AGE_NS },
	[CANDIDATE_FINISHED_FLOWS] = { CHECKPOINT_MAX_FLOWS, CHECKPOINT_FINISHED_FLOW_MAX_AGE_NS },
};

static enum candidate_kind kind_of(const struct event *event)
{
	if (event->kind == EVENT_BEGIN)
		return event_is_async(event) ? CANDIDATE_ASYNC_BEGINS : CANDIDATE_THREAD_BEGINS;
	if (event_is_flow(event))
		return event->flags & EVENT_UNFINISHED ? CANDIDATE_OPEN_FLOWS
						       : CANDIDATE_FINISHED_FLOWS;
	return event->kind == EVENT_PROPERTY  ? CANDIDATE_NAMES
	       : event->kind == EVENT_COUNTER ? CANDIDATE_COUNTERS
					      : CANDIDATE_LOSSES;
}

/* The name is stored in the checkpoint too. */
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

/* Age goes by the process's own clock if it sent events in this segment, and by ours if not. */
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

/* The youngest comes first. At equal age, a process's properties come before its threads'. */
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

/* The wrapper of a ranked candidate has its kind in `name`, its next owner in `source`, its rank in
 * `number` and its age in `ts_ns`. */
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
	add_usage(&checkpoint->added[kind_of(event)], bytes_of(checkpoint, event));
	sorter_add_in_order(&checkpoint->candidates, event, order);
}

/* In a checkpoint, a property's time is when its process or thread last sent an event. Every
 * process gets at least one property, so that the age of its begins and counters is known. */
static void add_properties_of(struct checkpoint *checkpoint, uint32_t thread)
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
		add_properties_of(checkpoint, thread);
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

/* Ranks the candidates within the groups that they are sorted by, and then sorts them by the `next`
 * owner. */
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
		enum candidate_kind kind = kind_of(candidate);
		struct event header = { .name = kind,
					.source = owner_of(checkpoint, candidate, next),
					.ts_ns = age_ns(checkpoint, candidate, order) };

		if (sorter_group(&checkpoint->candidates) != group)
			used = 0;
		group = sorter_group(&checkpoint->candidates);
		/* A small candidate is charged its share of the limit on count, expressed in bytes.
		 */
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

static bool has_room(const struct checkpoint *checkpoint, enum candidate_kind kind,
		     struct checkpoint_usage usage)
{
	return usage.count < limits[kind].max_count >> checkpoint->halvings &&
	       usage.bytes < CHECKPOINT_MAX_BYTES_PER_KIND >> checkpoint->halvings;
}

void checkpoint_rewind(struct checkpoint *checkpoint)
{
	bool all_fit = true;

	for (enum candidate_kind kind = 0; kind < CANDIDATE_KIND_COUNT; kind++)
		all_fit &= has_room(checkpoint, kind, checkpoint->added[kind]);
	for (enum owner next = OWNER_SENDER; next <= OWNER_ALL && !all_fit; next++)
		rank_candidates(checkpoint, next);
	sorter_rewind(&checkpoint->candidates);
}

const struct event *checkpoint_next(struct checkpoint *checkpoint, uint32_t *order, bool *kept)
{
	const struct event *event = next_candidate(checkpoint, order);

	if (!event)
		return NULL;

	enum candidate_kind kind = kind_of(event);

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
	memset(checkpoint->added, 0, sizeof(checkpoint->added));
	return checkpoint->error;
}
