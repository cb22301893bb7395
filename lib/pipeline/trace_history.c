#include "lib/pipeline/trace_history.h"

#define SAVED_BYTES (32 * KiB)

struct saving {
	struct decision_visitor visitor;
	struct buffer saved;
	spill_reader *reader;
	void *context;
};

void decisions_recall(void *context, struct buffer *saved)
{
	const struct recalling *recalling = context;
	const struct saved_decision *items = (const struct saved_decision *)saved->data;

	for (size_t i = 0; i < saved->len / sizeof(*items); i++) {
		struct decision more = { .matched = items[i].matched };

		if (!bloom_has(&recalling->present->filter, items[i].hash))
			continue;
		if (recalling->is_from_live)
			more.is_sent = more.matched == recalling->decisions->all_rules;
		else
			more.earlier = more.matched;
		decisions_add(recalling->decisions, items[i].hash, 0, more);
	}
}

static void save_one(struct decision_visitor *visitor, uint64_t hash, uint64_t key,
		     struct decision decision)
{
	struct saving *saving = CONTAINER_OF(visitor, struct saving, visitor);
	struct saved_decision saved = { hash, decision.matched };

	(void)key;
	if (decision.is_absent)
		return;
	buffer_append_str(&saving->saved, STR_OF_VALUE(saved));
	if (saving->saved.len >= SAVED_BYTES) {
		saving->reader(saving->context, &saving->saved);
		saving->saved.len = 0;
	}
}

void decisions_save(struct decisions *decisions, spill_reader *reader, void *context)
{
	struct saving saving = { { save_one }, .reader = reader, .context = context };

	decisions_visit(decisions, &saving.visitor);
	if (saving.saved.len)
		reader(context, &saving.saved);
	buffer_free(&saving.saved);
}
