#include "lib/timeline/order.h"

/* Equal for edges that can pair. */
static uint64_t group_of_edge(const struct roster *roster, const struct event *edge)
{
	if (!(edge->flags & EVENT_HAS_ID))
		return hash_mix(hash_mix(edge->stack_slot, ORDER_GROUP_SEED), edge->thread);

	uint32_t process = catalog_process_of(roster->catalog, edge->thread);
	unsigned kind =
		edge->flags & (EVENT_ID_HEX | EVENT_ID_LOCAL | EVENT_ID_GLOBAL | EVENT_BINDS_OWN);
	uint64_t owner =
		kind & EVENT_ID_LOCAL ? process : catalog_process(roster->catalog, process).owner;
	uint64_t label = edge->category;

	if (event_is_flow(edge)) {
		label = kind & EVENT_BINDS_OWN ? 0 : label | (uint64_t)edge->name << 32;
		if (kind & EVENT_ID_GLOBAL)
			owner = 0;
	}
	/* Added, not mixed in: ids mostly count up, and then arrive already sorted. */
	return hash_mix(hash_mix(label, ORDER_GROUP_SEED),
			owner << 32 | kind << 2 | (event_is_flow(edge) ? 3 : 1)) +
	       event_id(edge);
}

void order_of_edges(const void *roster, const struct event *edge, struct sort_key *key)
{
	int64_t ts_ns =
		unlikely(edge->flags & EVENT_CONTINUED) ? event_extras(edge).began_ns : edge->ts_ns;

	/* Points that come as the two ends of an arrow need no time to tell which is which. */
	if (unlikely(edge->flags & (EVENT_ARROW_OUT | EVENT_ARROW_IN)))
		ts_ns = 0;
	*key = (struct sort_key){ { group_of_edge(roster, edge), sort_word(ts_ns),
				    event_is_flow(edge) ? edge->kind : 0,
				    (uint64_t)edge->order << 32 } };
}

/* At one time: points for the next slice, slices from the longest, what has no length, and last
 * the points that look for a slice around them. */
void order_of_tracks(const void *roster, const struct event *event, struct sort_key *key)
{
	uint64_t time = sort_word(event->ts_ns), rank = UINT64_MAX - 1;
	uint32_t order = event->order;

	if (likely(event->kind == EVENT_SLICE)) {
		uint64_t length =
			event->flags & EVENT_UNFINISHED ? INT64_MAX : (uint64_t)event->dur_ns;

		rank -= length;
		order = length ? ~order : order;
	} else if (event_is_flow(event)) {
		rank = event->flags & EVENT_BINDS_NEXT ? 0 : UINT64_MAX;
	} else if (event->kind == EVENT_COUNTER) {
		rank = time;
		time = event->name;
	}
	*key = (struct sort_key){ { track_of(roster, event), time, rank, (uint64_t)order << 32 } };
}
