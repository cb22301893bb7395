#include "lib/explain/profile_sums.h"

#include "lib/protobuf/pprof_fields.h"

/* Parts of a span's entry. All other numbers are frames. */
enum {
	SUM_TOTAL = -1,
	SUM_TOP_FRAME = -2
};

static uint64_t get_sum(struct spilled_map *sums, uint64_t key, int64_t part)
{
	return spilled_map_get(sums, hash_pair(key, (uint64_t)part));
}

static void set_sum(struct spilled_map *sums, uint64_t key, int64_t part, uint64_t value)
{
	spilled_map_set(sums, hash_pair(key, (uint64_t)part), value);
}

/* A row with a span id and no trace id has it among its labels. 0 if it has none. */
static uint64_t lone_span_id(struct str labels)
{
	uint64_t id;

	while (labels.len) {
		struct str value = str_take_until(&labels, PPROF_NEXT_LABEL);

		if (str_is(str_take_until(&value, PPROF_NEXT_PART), SPAN_SPAN_ID_KEY) &&
		    span_id_parse(value, &id))
			return id;
	}
	return 0;
}

void profile_sums_add(struct spilled_map *sums, const struct catalog *catalog,
		      const struct event *row, uint32_t function)
{
	const struct span_context *span = span_context_of(row);
	struct trace_id trace_id = span ? span->trace_id : (struct trace_id){ 0 };
	uint64_t span_id =
		span ? span->span_id : lone_span_id(catalog_text(catalog, row->category));
	struct str type = catalog_text(catalog, row->name);

	if (!span_id || !row->dur_ns || !str_is(str_take_until(&type, PPROF_NEXT_PART), "cpu"))
		return;

	uint64_t key = span_key(trace_id, span_id), ns = (uint64_t)row->dur_ns,
		 in_frame_ns = get_sum(sums, key, function) + ns,
		 top = get_sum(sums, key, SUM_TOP_FRAME);

	set_sum(sums, key, SUM_TOTAL, get_sum(sums, key, SUM_TOTAL) + ns);
	if (function && (!top || in_frame_ns > get_sum(sums, key, (int64_t)top)))
		set_sum(sums, key, SUM_TOP_FRAME, function);
	set_sum(sums, key, function, in_frame_ns);
}

int64_t profile_sums_of_span(struct spilled_map *sums, const struct span_context *span,
			     uint32_t *function)
{
	uint64_t key = span_key(span->trace_id, span->span_id);

	if (!get_sum(sums, key, SUM_TOTAL))
		key = span_key((struct trace_id){ 0 }, span->span_id);
	*function = (uint32_t)get_sum(sums, key, SUM_TOP_FRAME);
	return (int64_t)get_sum(sums, key, SUM_TOTAL);
}
