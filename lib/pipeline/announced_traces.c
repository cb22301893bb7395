#include "lib/pipeline/announced_traces.h"

#include "lib/fleet/announcement_log.h"

#define EACH_ID(id, entry)                                                             \
	for (const struct trace_id *(id) = (const struct trace_id *)(entry)->ids.data; \
	     (const char *)((id) + 1) <= str_end((entry)->ids); (id)++)

static void add_new(void *context, const struct announced *entry)
{
	const struct announced_traces *announced = context;
	struct bloom *present = &announced->present->filter;

	if (entry->segment != announced->segment || entry->serial > announced->last_serial)
		return;
	EACH_ID(id, entry)
	{
		uint64_t hash = trace_id_hash(*id);
		bool is_absent = !bloom_has(present, hash);

		if (is_absent && announced->spooled && !bloom_has(announced->spooled, hash))
			continue;
		bloom_add(present, hash);
		decisions_add(announced->decisions, hash, trace_id_key(*id),
			      (struct decision){ .matched = UINT16_MAX,
						 .is_sent = announced->is_sent,
						 .is_announced = true,
						 .is_absent = is_absent });
	}
}

void announced_traces_add_new(const struct announced_traces *announced)
{
	announcement_log_read(announced->state_dir, announced->seen_serial, add_new,
			      (void *)announced);
}

static void recall(void *context, const struct announced *entry)
{
	const struct announced_traces *announced = context;
	const struct bloom present = announced->present->filter;

	if (entry->segment > announced->segment ||
	    (entry->segment == announced->segment && entry->serial > announced->seen_serial))
		return;
	EACH_ID(id, entry)
	if (unlikely(bloom_has(&present, trace_id_hash(*id))))
		decisions_add(announced->decisions, trace_id_hash(*id), 0,
			      (struct decision){ UINT16_MAX, UINT16_MAX, .is_announced = true });
}

void announced_traces_recall(const struct announced_traces *announced)
{
	announcement_log_read(announced->state_dir, 0, recall, (void *)announced);
}
