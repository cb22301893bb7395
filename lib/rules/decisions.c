#include "lib/rules/decisions.h"

#define LIST_KEY 1
#define CHANGED_BYTES (32 * KiB)

struct listed {
	uint64_t hash, key;
	struct decision first;
};

struct visiting {
	struct decisions *decisions;
	struct decision_visitor *visitor;
};

_Static_assert(sizeof(struct decision) == sizeof(uint64_t), "a decision is a map's value");

void decisions_init(struct decisions *decisions, size_t rule_count, size_t memory_bytes,
		    const char *scratch_dir)
{
	*decisions = (struct decisions){ .all_rules = (uint16_t)((1u << rule_count) - 1),
					 .by_hash.max_bytes = memory_bytes,
					 .overflow = { memory_bytes / 8, scratch_dir },
					 .listed.spill.scratch_dir = scratch_dir,
					 .matches.scratch_dir = scratch_dir,
					 .forgotten_ns = INT64_MIN };
}

static uint64_t value_of(struct decisions *decisions, uint64_t hash)
{
	uint64_t value = packed_map_get(&decisions->by_hash, hash);

	return value ? value : spilled_map_get(&decisions->overflow, hash);
}

static struct decision decision_of(uint64_t value)
{
	struct decision decision;

	memcpy(&decision, &value, sizeof(decision));
	return decision;
}

struct decision decisions_of_hash(struct decisions *decisions, uint64_t hash)
{
	return decision_of(value_of(decisions, hash));
}

void decisions_add(struct decisions *decisions, uint64_t hash, uint64_t key, struct decision more)
{
	uint64_t before = value_of(decisions, hash);

	/* The rules may have been fewer or more when a decision was saved. */
	more.matched &= decisions->all_rules;
	more.earlier &= decisions->all_rules;

	uint64_t after = before | load_u64(&more);

	if (after == before)
		return;
	if (!before) {
		more.has_key = key != 0;
		after = load_u64(&more);
		keyed_spill_put(&decisions->listed, LIST_KEY,
				STR_OF_VALUE(((struct listed){ hash, key, more })));
	} else {
		if (!decisions->changed.words)
			bloom_init(&decisions->changed, CHANGED_BYTES);
		bloom_add(&decisions->changed, hash);
	}
	decisions->look_back_count += decision_needs_look_back(decisions, decision_of(after));
	decisions->look_back_count -= decision_needs_look_back(decisions, decision_of(before));
	if (!packed_map_set(&decisions->by_hash, hash, after))
		spilled_map_set(&decisions->overflow, hash, after);
	decisions->last_id = (struct trace_id){ 0 };
	decisions->last = (struct decision){ 0 };
}

void decisions_note_match(struct decisions *decisions, const struct span_context *span)
{
	if (!decisions->lists_matches || span->flags & SPAN_NAMED_TRACE ||
	    trace_id_equal(span->trace_id, decisions->last_match))
		return;
	decisions->last_match = span->trace_id;
	buffer_append_str(&decisions->matches.recent, STR_OF_VALUE(span->trace_id));
	spill_flush_if_full(&decisions->matches);
}

static void visit_listed(void *context, struct buffer *items)
{
	const struct visiting *visiting = context;
	struct listed listed;

	for (size_t at = 0; at < items->len; at += sizeof(listed)) {
		memcpy(&listed, items->data + at, sizeof(listed));
		visiting->visitor->visit(
			visiting->visitor, listed.hash, listed.key,
			bloom_has(&visiting->decisions->changed, listed.hash)
				? decisions_of_hash(visiting->decisions, listed.hash)
				: listed.first);
	}
}

void decisions_visit(struct decisions *decisions, struct decision_visitor *visitor)
{
	keyed_spill_replay(&decisions->listed, LIST_KEY, visit_listed,
			   &(struct visiting){ decisions, visitor });
}

int decisions_free(struct decisions *decisions)
{
	packed_map_free(&decisions->by_hash);
	bloom_free(&decisions->changed);
	spill_replay(&decisions->matches, NULL, NULL);

	int err = spilled_map_free(&decisions->overflow),
	    list_err = keyed_spill_free(&decisions->listed);

	return err ? err : list_err;
}
