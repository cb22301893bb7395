#include "lib/timeline/traces.h"

#include "lib/base/alloc.h"
#include "lib/model/span_args.h"

#define BYTES_PER_MAP_ENTRY 32
#define FILTER_BYTES (512 * KiB)
/* Fingerprints are forgotten between traces once there are this many. */
#define FEW_FINGERPRINTS 512
#define MAX_SAVED_BYTES (4 * KiB)

struct trace_drain {
	struct traces *traces;
	struct ordered_consumer *consumer;
	struct trace_id id;
	uint64_t hash;
	struct map seen;
	struct buffer to_save;
	bool is_in_repeat; /* the last span was one */
	struct span_tree tree;
};

/* A trace that is listed sorts by the start of its first event. Once the list is full it stays as
 * it is, so that all events of a trace have the same place. */
static void list_trace(struct traces *traces, struct trace_id id, int64_t start_ns)
{
	struct map *starts = &traces->track_table->trace_starts;
	uint64_t hash = trace_id_hash(id);

	traces->last_id = id;
	if (starts->count < traces->memory_bytes / 2 / BYTES_PER_MAP_ENTRY) {
		map_add(starts, hash, sort_word(start_ns));
	} else if (traces->history && !map_get(starts, hash)) {
		if (!traces->unlisted.words)
			bloom_init(&traces->unlisted, FILTER_BYTES);
		bloom_add(&traces->unlisted, hash);
	}
}

void traces_set_id_on_host(const struct track_table *track_table, struct event *event)
{
	struct span_context *span = (struct span_context *)span_context_of(event);
	uint32_t host = process_info_of(track_table, event->thread)->host;

	if (host && span && span->flags & SPAN_NAMED_TRACE)
		span->trace_id = trace_id_on_host(
			event_field_find(event_fields(event), EVENT_FIELD_TRACE_NAME),
			catalog_text(track_table->catalog, host));
}

static COLD void add_named(struct traces *traces, const struct event *event, uint32_t order)
{
	struct buffer bytes = { 0 };
	struct event *copy = buffer_append(&bytes, event, event->size);

	traces_set_id_on_host(traces->track_table, copy);
	list_trace(traces, span_context_of(copy)->trace_id, event->ts_ns);
	sorter_add_in_order(&traces->sorter, copy, order);
	buffer_free(&bytes);
}

void traces_add(struct traces *traces, const struct event *event, uint32_t order)
{
	const struct span_context *span = span_context_of(event);

	if (unlikely(span->flags & SPAN_NAMED_TRACE) &&
	    process_info_of(traces->track_table, event->thread)->host) {
		add_named(traces, event, order);
		return;
	}
	if (!trace_id_equal(span->trace_id, traces->last_id))
		list_trace(traces, span->trace_id, event->ts_ns);
	sorter_add_in_order(&traces->sorter, event, order);
}

/* They are sorted as the args of an instant with order 0, which no other event has. So they come
 * ahead of the trace's own events. */
void traces_add_earlier(struct traces *traces, struct trace_id id, struct str fingerprints)
{
	uint64_t hash = trace_id_hash(id);

	if (likely(!map_get(&traces->track_table->trace_starts, hash)) &&
	    !bloom_has(&traces->unlisted, hash))
		return;

	char field[SPAN_CONTEXT_FIELD_BYTES];
	char *end = span_context_put(field, &(struct span_context){ .trace_id = id });
	struct buffer bytes = { 0 };

	sorter_add(&traces->sorter,
		   event_append(&bytes, &(struct event){ .kind = EVENT_INSTANT }, fingerprints,
				&(struct event_extras){ .fields = str_between(field, end) }));
	buffer_free(&bytes);
}

static void save_fingerprints(struct trace_drain *drain)
{
	struct span_history *history = drain->traces->history;

	if (drain->to_save.len && history)
		history->save(history, drain->id, buffer_str(&drain->to_save));
	drain->to_save.len = 0;
}

/* False if it was seen before. */
static bool see(struct trace_drain *drain, uint64_t fingerprint)
{
	if (unlikely(drain->seen.count >= drain->traces->memory_bytes / BYTES_PER_MAP_ENTRY))
		map_clear(&drain->seen);
	return map_add(&drain->seen, fingerprint, 1);
}

static bool is_repeat(struct trace_drain *drain, const struct event *event,
		      const struct span_context *span)
{
	if (event->kind != EVENT_SLICE)
		return drain->is_in_repeat && span->flags & SPAN_OWN_EVENT;
	/* Slices that look alike are not repeats unless their sender gave them one id. */
	if (span->flags & SPAN_DERIVED_ID ||
	    event->flags & (EVENT_CONTINUED | EVENT_CONTINUES | EVENT_UNFINISHED))
		return drain->is_in_repeat = false;

	uint64_t fingerprint = hash_pair(span->span_id, drain->hash + (uint64_t)event->ts_ns);

	drain->is_in_repeat = !see(drain, fingerprint);
	if (drain->is_in_repeat)
		return true;
	if (unlikely(drain->to_save.len >= MAX_SAVED_BYTES))
		save_fingerprints(drain);
	buffer_append(&drain->to_save, &fingerprint, sizeof(fingerprint));
	return false;
}

static void count_repeat(struct source_counts *source_counts, const struct event *event)
{
	uint64_t *count = &counts_of_source(source_counts, event->source)->reasons[REASON_REPEAT];
	struct str points = event_flows(event);

	*count += event->count;
	EACH_EVENT(point, points)
		*count += point->count;
}

static void emit_tree(struct trace_drain *drain)
{
	struct span_tree *tree = &drain->tree;

	span_tree_link(tree);
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		const struct event *event = span_tree_event(tree, node);
		struct span_context *span = (struct span_context *)span_context_of(event);

		if (node->is_entry && !span_is_entry(span))
			span->flags |= SPAN_PARENT_ELSEWHERE;
		drain->consumer->put(drain->consumer, event, node->order);
	}
	span_tree_clear(tree);
}

static void begin_trace(struct trace_drain *drain, struct trace_id id)
{
	save_fingerprints(drain);
	if (drain->seen.count > 4 * (size_t)FEW_FINGERPRINTS)
		map_free(&drain->seen);
	else if (drain->seen.count > FEW_FINGERPRINTS)
		map_clear(&drain->seen);
	drain->id = id;
	drain->hash = trace_id_hash(id);
	drain->is_in_repeat = false;
}

static void take(struct trace_drain *drain, struct event *event)
{
	const struct span_context *span = span_context_of(event);
	struct traces *traces = drain->traces;

	if (!trace_id_equal(span->trace_id, drain->id))
		begin_trace(drain, span->trace_id);
	if (unlikely(!sorter_order_of(event))) {
		for (size_t at = 0; at < event->args_bytes; at += sizeof(uint64_t))
			see(drain, load_u64(event_args(event).data + at));
		return;
	}
	if (unlikely(is_repeat(drain, event, span))) {
		if (!traces->was_drained)
			count_repeat(traces->source_counts, event);
		return;
	}
	track_table_end_unfinished(traces->track_table, event);
	if (!traces->is_depth_first) {
		drain->consumer->put(drain->consumer, event, sorter_order_of(event));
		return;
	}
	if (span_tree_ends_before(&drain->tree, event))
		emit_tree(drain);
	span_tree_add(&drain->tree, event, sorter_order_of(event));
}

int traces_drain(struct traces *traces, struct ordered_consumer *consumer)
{
	struct trace_drain drain = { .traces = traces,
				     .consumer = consumer,
				     .tree = { .catalog = traces->track_table->catalog,
					       .memory_bytes = traces->memory_bytes,
					       .events.scratch_dir = traces->sorter.scratch_dir } };

	if (traces->history && traces->sorter.total)
		traces->history->load(traces->history, traces);
	sorter_rewind(&traces->sorter);
	for (struct event *event; (event = sorter_next(&traces->sorter));)
		take(&drain, event);
	if (drain.tree.count)
		emit_tree(&drain);
	save_fingerprints(&drain);
	traces->history = NULL;
	traces->was_drained = true;
	map_free(&drain.seen);
	buffer_free(&drain.to_save);

	int err = span_tree_free(&drain.tree);

	return err ? err : traces->sorter.error;
}

void traces_free(struct traces *traces)
{
	sorter_free(&traces->sorter);
	bloom_free(&traces->unlisted);
}
