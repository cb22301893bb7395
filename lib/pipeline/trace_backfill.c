#include "lib/pipeline/trace_backfill.h"

#include "lib/base/alloc.h"

/* More traces are asked for in several rounds. */
#define MAX_KEYS 65536

struct search {
	struct decision_visitor visitor;
	struct trace_query query;
	struct decisions *decisions;

	/* A round asks for the lowest keys from `first_key` on. */
	uint64_t first_key, last_key;
	uint64_t *keys;
	size_t count, capacity;
};

/* Sorts the keys, and keeps each of the lowest MAX_KEYS once. */
static void settle_keys(struct search *search)
{
	size_t count = 0;

	if (search->count)
		qsort(search->keys, search->count, sizeof(*search->keys), compare_u64);
	for (size_t i = 0; i < search->count && count < MAX_KEYS; i++)
		if (!count || search->keys[i] != search->keys[count - 1])
			search->keys[count++] = search->keys[i];
	search->count = count;
	if (count == MAX_KEYS)
		search->last_key = search->keys[count - 1];
}

static void collect_one(struct decision_visitor *visitor, uint64_t hash, uint64_t key,
			struct decision decision)
{
	struct search *search = CONTAINER_OF(visitor, struct search, visitor);

	(void)hash;
	if (!decision_needs_look_back(search->decisions, decision) || key < search->first_key ||
	    key > search->last_key)
		return;
	ARRAY_RESERVE(search->keys, search->capacity, search->count + 1);
	search->keys[search->count++] = key;
	if (search->count == 2 * (size_t)MAX_KEYS)
		settle_keys(search);
}

static bool wants(struct trace_query *query, struct trace_id id)
{
	struct search *search = CONTAINER_OF(query, struct search, query);
	uint64_t key = trace_id_key(id);

	return key >= search->first_key && key <= search->last_key &&
	       decision_is_new(search->decisions, decisions_of(search->decisions, id));
}

int backfill_traces(struct trace_history *history, uint64_t route_key, struct decisions *decisions,
		    struct timeline_options options, struct event_consumer *consumer)
{
	struct source_counts counted_before = { 0 };
	struct search search = { .visitor = { collect_one },
				 .query = { .wants = wants,
					    .catalog = options.catalog,
					    .memory_bytes = options.memory_bytes,
					    .frame_mapper = options.frame_mapper },
				 .decisions = decisions };
	int err = 0;

	options.frame_mapper = NULL;
	options.source_counts = &counted_before;
	options.span_history = history->span_history;
	search.query.timeline = timeline_new(&options);
	do {
		search.count = 0;
		search.last_key = UINT64_MAX;
		decisions_visit(decisions, &search.visitor);
		settle_keys(&search);
		search.query.keys = search.keys;
		search.query.key_count = search.count;
		if (search.count)
			err = history->load(history, route_key, &search.query);
		search.first_key = search.last_key + 1;
	} while (!err && search.first_key);
	free(search.keys);
	timeline_set_depth_first(search.query.timeline);
	if (!err)
		err = timeline_close(search.query.timeline);
	if (!err)
		err = timeline_drain(search.query.timeline, consumer);
	timeline_free(search.query.timeline);
	source_counts_free(&counted_before);
	return err;
}
