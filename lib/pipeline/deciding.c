#include "lib/pipeline/deciding.h"

#include "lib/base/alloc.h"

struct deciding {
	struct event_consumer consumer;
	struct chain **chains;
	size_t count;
	struct event_filter *event_filter;
	struct present_traces *present;
};

struct counting {
	struct decision_visitor visitor;
	uint64_t kept[DECISIONS_MAX_RULES];
};

static void put(struct event_consumer *consumer, const struct event *event)
{
	struct deciding *deciding = CONTAINER_OF(consumer, struct deciding, consumer);
	const struct span_context *span = span_context_of(event);

	if (deciding->event_filter &&
	    !deciding->event_filter->passes(deciding->event_filter, event))
		return;
	if (span && deciding->present)
		present_traces_add(deciding->present, span->trace_id);
	for (size_t i = 0; i < deciding->count; i++)
		chain_apply(deciding->chains[i], event);
}

int decide_traces(struct timeline *timeline, const struct chain_options *chains, size_t count,
		  struct event_filter *event_filter, struct present_traces *present)
{
	struct deciding deciding = {
		{ put }, must_alloc(count * sizeof(struct chain *)), count, event_filter, present
	};

	for (size_t i = 0; i < count; i++)
		deciding.chains[i] = chain_new_deciding(chains[i]);
	timeline_set_depth_first(timeline);

	int err = timeline_drain(timeline, &deciding.consumer);

	for (size_t i = 0; i < count; i++)
		chain_free(deciding.chains[i]);
	free(deciding.chains);
	return err;
}

static void count_one(struct decision_visitor *visitor, uint64_t hash, uint64_t key,
		      struct decision decision)
{
	(void)hash, (void)key;
	if (decision.is_absent)
		return;
	for (unsigned fresh = decision.matched & ~(unsigned)decision.earlier; fresh;
	     fresh &= fresh - 1)
		CONTAINER_OF(visitor, struct counting, visitor)->kept[__builtin_ctz(fresh)]++;
}

void count_traces(const struct chain_options *chain, uint64_t seen_count)
{
	struct counting counting = { .visitor = { count_one } };
	const uint64_t *kept = counting.kept;

	decisions_visit(chain->decisions, &counting.visitor);
	for (size_t part = 0; part < COUNT_OF(chain->rules); part++) {
		const struct rules *rules = chain->rules[part];

		for (size_t i = 0; rules && i < rules->count; i++) {
			if (rules->items[i].kind != RULE_KEEP_TRACE)
				continue;
			if (chain->counts[part]) {
				chain->counts[part][i].traces_seen += seen_count;
				chain->counts[part][i].traces_kept += *kept;
			}
			kept++;
		}
	}
}
