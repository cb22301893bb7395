#include "lib/search/summary_writer.h"

#include "lib/base/checksum.h"
#include "lib/model/pause.h"
#include "lib/search/summary_entries.h"
#include "lib/search/summary_minutes.h"

#define RUN_ENTRIES 8192
#define RUN_NAME_BYTES (128 * KiB)
#define RUN_BUCKET_BITS 10
#define FULL_PAGE_BYTES 2048
/* The head has the first of the slowest. More are stored only for many requests, so that the index
 * of a small file stays small. */
#define HEAD_SLOWEST 24
#define REQUESTS_PER_SLOWEST 32
#define FEW_INNER 8
#define RECENT_TRACES 1024
#define UNUSUAL_FLAGS (EVENT_HAS_FIELDS | EVENT_CONTINUED | EVENT_CONTINUES | EVENT_UNFINISHED)

struct summary_writer {
	struct writer writer;
	struct summary_head head;
	struct summary_bytes *bytes;
	const struct catalog *catalog;
	struct services services;
	uint32_t service_thread, service; /* of the last slice in a lane */
	bool has_error_key, may_have_pauses;
	bool has_pieces; /* of slices that rotation cut */

	struct summary_minutes minutes;
	/* Of millions of slices without ids, nearly all are shorter than this, and only counted. */
	uint64_t only_counted_ns;
	struct slowest slowest, inner; /* requests, and the other spans */
	int64_t open_ns; /* the most that a slice inside an open outermost one, or a pause, lasts;
			    -1 if none */

	struct entry *run;
	size_t run_count, run_capacity, run_name_bytes;
	struct buffer list;                    /* of the last run that was written */
	uint64_t recent_traces[RECENT_TRACES]; /* hashes of some that have an entry */
};

static struct summary_writer *summary_of(struct writer *writer)
{
	return CONTAINER_OF(writer, struct summary_writer, writer);
}

/* Makes a block of what the body has had since its length was `start`. */
static struct summary_block end_block(struct spill *body, size_t start)
{
	struct str bytes = str_after(buffer_str(&body->recent), start);
	struct summary_block block = { spill_offset(body) - bytes.len, (uint32_t)bytes.len,
				       (uint32_t)checksum(bytes) };

	/* Before the buffer would double. */
	if (body->recent.len >= SPILL_MEMORY_BYTES - 4 * FULL_PAGE_BYTES)
		spill_flush(body);
	return block;
}

static uint64_t key_of(const struct entry *entry)
{
	return summary_id_key(entry->flags, entry_id(entry));
}

/* A page may have any order, so a counting sort by the top bits of the run's range is enough. It is
 * stable, which keeps the entries of a trace together. */
static void order_run(const struct summary_writer *summary, uint64_t *keys, uint16_t *order)
{
	uint16_t starts[(1 << RUN_BUCKET_BITS) + 1] = { 0 };
	uint64_t min = UINT64_MAX, max = 0;
	unsigned shift = 0;

	for (size_t i = 0; i < summary->run_count; i++) {
		keys[i] = key_of(&summary->run[i]);
		min = MIN(min, keys[i]);
		max = MAX(max, keys[i]);
	}
	while ((max - min) >> shift >> RUN_BUCKET_BITS)
		shift++;
	for (size_t i = 0; i < summary->run_count; i++)
		starts[1 + ((keys[i] - min) >> shift)]++;
	for (size_t i = 1; i < COUNT_OF(starts); i++)
		starts[i] += starts[i - 1];
	for (size_t i = 0; i < summary->run_count; i++)
		order[starts[(keys[i] - min) >> shift]++] = (uint16_t)i;
}

static void write_run(struct summary_writer *summary)
{
	struct spill *body = &summary->bytes->body;
	size_t count = summary->run_count, start = body->recent.len;
	uint64_t *keys = must_alloc(count * (sizeof(uint64_t) + sizeof(uint16_t)));
	uint16_t *order = (uint16_t *)(keys + count);

	buffer_append_str(&body->recent, buffer_str(&summary->list));

	struct summary_block earlier = end_block(body, start);

	summary->list.len = 0;
	buffer_append(&summary->list, &earlier, sizeof(earlier));
	order_run(summary, keys, order);
	for (size_t i = 0; i < count;) {
		struct page_encoder page = { .out = &body->recent };
		struct summary_listed_page listed = { .first_key = UINT64_MAX };

		for (start = body->recent.len;
		     i < count && body->recent.len - start < FULL_PAGE_BYTES &&
		     page.entry_count < SUMMARY_PAGE_MAX_ENTRIES;
		     i++) {
			entry_encode(&summary->services, &page, &summary->run[order[i]]);
			listed.first_key = MIN(listed.first_key, keys[order[i]]);
			listed.last_key = MAX(listed.last_key, keys[order[i]]);
		}
		listed.block = end_block(body, start);
		buffer_append(&summary->list, &listed, sizeof(listed));
	}
	free(keys);
	entries_free(summary->run, count);
	summary->run_count = summary->run_name_bytes = 0;
}

static void add_to_run(struct summary_writer *summary, const struct entry *entry)
{
	if (summary->run_count == RUN_ENTRIES || summary->run_name_bytes > RUN_NAME_BYTES)
		write_run(summary);
	ARRAY_RESERVE(summary->run, summary->run_capacity, summary->run_count + 1);
	summary->run[summary->run_count++] = entry_copy(entry);
	summary->run_name_bytes += entry_is_named(entry) ? entry->id_name.len : 0;
}

static struct entry entry_of(struct summary_writer *summary, const struct event *event)
{
	const struct span_context *span = span_context_of(event);
	struct entry entry = {
		.name = event->name,
		.host = process_info_of(summary->services.track_table, event->thread)->host
	};

	if (!span)
		return entry;

	uint64_t hash = trace_id_hash(span->trace_id);

	summary->recent_traces[(hash >> 1) % RECENT_TRACES] = hash;
	if (span->flags & SPAN_NAMED_TRACE) {
		entry.flags = ENTRY_NAMED_ID;
		entry.id_name = event_field_find(event_fields(event), EVENT_FIELD_TRACE_NAME);
	} else {
		entry.flags = span->flags & SPAN_SHORT_TRACE_ID ? ENTRY_SHORT_ID : ENTRY_LONG_ID;
		entry.id = span->trace_id;
	}
	return entry;
}

static void note_trace(struct summary_writer *summary, const struct event *event)
{
	uint64_t hash = trace_id_hash(span_context_of(event)->trace_id);

	if (summary->recent_traces[(hash >> 1) % RECENT_TRACES] == hash)
		return;

	struct entry entry = entry_of(summary, event);

	add_to_run(summary, &entry);
}

/* The outermost slices of threads come first, and are no requests after all. */
static void note_span(struct summary_writer *summary)
{
	if (likely(summary->head.flags & SUMMARY_HAS_SPANS))
		return;
	summary->head.flags = SUMMARY_HAS_SPANS;
	summary->head.request_count = 0;
	summary_minutes_free(&summary->minutes);
	entries_free(summary->slowest.heap, summary->slowest.count);
	summary->slowest.count = 0;
	summary->slowest.min_ns = 0;
	summary->only_counted_ns = 0;
	summary->open_ns = -1;
}

ALWAYS_INLINE int64_t began_ns_of(const struct event *event)
{
	return unlikely(event->flags & EVENT_CONTINUED) && event->kind == EVENT_SLICE
		       ? MIN(event_extras(event).began_ns, event->ts_ns)
		       : event->ts_ns;
}

ALWAYS_INLINE void note_times(struct summary_writer *summary, int64_t start_ns, int64_t end_ns)
{
	if (unlikely(start_ns < summary->head.first_ns))
		summary->head.first_ns = start_ns;
	if (end_ns > summary->head.last_ns)
		summary->head.last_ns = end_ns;
}

static uint32_t service_of_thread(struct summary_writer *summary, uint32_t thread)
{
	if (thread != summary->service_thread)
		summary->service = service_of_process(&summary->services,
						      catalog_process_of(summary->catalog, thread));
	summary->service_thread = thread;
	return summary->service;
}

/* A slice that has not ended has no length yet, so it is no request. */
static void add_request(struct summary_writer *summary, const struct event *slice, uint32_t service)
{
	const struct span_context *span = span_context_of(slice);

	if (slice->flags & (EVENT_CONTINUES | EVENT_UNFINISHED)) {
		if (!span)
			summary->open_ns =
				MAX(summary->open_ns, event_end_ns(slice) - began_ns_of(slice));
		return;
	}

	struct entry entry = entry_of(summary, slice);
	bool has_spans = summary->head.flags & SUMMARY_HAS_SPANS;
	bool is_error = summary->has_error_key ? event_is_error(summary->catalog, slice)
					       : span && span->status == SPAN_STATUS_ERROR;

	entry.start_ns = began_ns_of(slice);
	entry.dur_ns = MAX(slice->ts_ns + slice->dur_ns - entry.start_ns, 0);
	entry.service = service;
	entry.flags |= ENTRY_IS_REQUEST | (is_error ? ENTRY_IS_ERROR : 0) |
		       (has_spans ? 0 : ENTRY_BEFORE_SPANS);
	note_times(summary, entry.start_ns, entry.start_ns);
	summary_minutes_add(&summary->minutes, entry.start_ns, entry.dur_ns, is_error);
	if (entry.dur_ns >= summary->slowest.min_ns)
		slowest_add(&summary->services, &summary->slowest, &entry);
	if (summary->head.request_count++ < HEAD_SLOWEST || has_spans ||
	    summary->bytes->keeps_all) {
		add_to_run(summary, &entry);
	} else {
		summary->head.flags |= SUMMARY_LACKS_REQUESTS;
		summary->only_counted_ns = (uint64_t)summary->slowest.min_ns;
	}
}

/* It is left out if it is shorter than `request_ns`, the length of a request of its trace. */
ALWAYS_INLINE void add_inner(struct summary_writer *summary, const struct event *span,
			     int64_t request_ns)
{
	int64_t start_ns = began_ns_of(span), dur_ns = event_end_ns(span) - start_ns;

	note_times(summary, start_ns, start_ns);
	if (likely(dur_ns < request_ns || dur_ns < summary->inner.min_ns) ||
	    span->flags & (EVENT_CONTINUES | EVENT_UNFINISHED) || !span_context_of(span))
		return;

	struct entry entry = entry_of(summary, span);

	entry.start_ns = start_ns;
	entry.dur_ns = dur_ns;
	entry.service = service_of_event(&summary->services, span);
	entry.flags |=
		ENTRY_IS_REQUEST | (event_is_error(summary->catalog, span) ? ENTRY_IS_ERROR : 0);
	slowest_add(&summary->services, &summary->inner, &entry);
}

ALWAYS_INLINE bool is_pause(const struct summary_writer *summary, const struct event *event)
{
	return unlikely(summary->may_have_pauses) && event_is_pause(summary->catalog, event);
}

static NOINLINE void add_any(struct summary_writer *summary, enum lane_kind lane,
			     const struct event *event, bool is_outermost)
{
	const struct span_context *span = span_context_of(event);
	bool is_request = span ? span_is_entry(span) : is_outermost && lane != LANE_DEEPER;

	if (event->kind == EVENT_LOSS)
		return;
	note_times(summary, began_ns_of(event), event_end_ns(event));
	if (is_pause(summary, event)) {
		if (!(summary->head.flags & SUMMARY_HAS_SPANS))
			summary->open_ns =
				MAX(summary->open_ns, event_end_ns(event) - began_ns_of(event));
	} else if (event->kind == EVENT_SLICE) {
		if (span)
			note_span(summary);
		if (is_request &&
		    (span || lane == LANE_ASYNC || !(summary->head.flags & SUMMARY_HAS_SPANS)))
			add_request(summary, event, service_of_thread(summary, event->thread));
	}
	if (span)
		note_trace(summary, event);
	if (span && !is_request && event->kind == EVENT_SLICE)
		add_inner(summary, event, 0);
}

static void add_outline(struct writer *writer, enum lane_kind lane, const struct event *event,
			bool is_outermost)
{
	struct summary_writer *summary = summary_of(writer);
	bool is_usual = likely(!(event->flags & UNUSUAL_FLAGS) && lane < LANE_LOSS);

	if (unlikely(summary->has_pieces) && is_outermost && event->kind == EVENT_SLICE &&
	    !span_context_of(event))
		summary->bytes->differs_from_file |=
			track_table_may_enclose(summary->services.track_table, event);

	if (is_usual && event->kind != EVENT_SLICE) {
		note_times(summary, event->ts_ns, event_end_ns(event));
	} else if (likely(is_usual && (uint64_t)event->dur_ns < summary->only_counted_ns &&
			  !(summary->has_error_key && event->args_bytes) &&
			  !is_pause(summary, event) &&
			  summary_minutes_try_add(&summary->minutes, event->ts_ns,
						  event->dur_ns))) {
		note_times(summary, event->ts_ns, event->ts_ns + event->dur_ns);
		summary->head.request_count++;
	} else {
		add_any(summary, lane, event, is_outermost);
	}
}

static void add_trace(struct writer *writer, struct span_tree *tree, enum trace_rank rank)
{
	struct summary_writer *summary = summary_of(writer);
	int64_t request_ns = 0;

	(void)rank;
	note_times(summary, tree->start_ns, tree->end_ns);
	if (tree->longest != SPAN_NO_NODE)
		note_span(summary);
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++) {
		if (!node->is_entry)
			continue;

		uint32_t service = service_of_span(&summary->services, tree, node);
		const struct event *span = span_tree_event(tree, node);

		add_request(summary, span, service);
		if (!(span->flags & (EVENT_CONTINUES | EVENT_UNFINISHED)))
			request_ns = MAX(request_ns, span->dur_ns);
	}

	/* If the tree's scratch file has failed, the event is only a stand-in. */
	const struct event *first = span_tree_event(tree, tree->nodes);

	if (span_context_of(first))
		note_trace(summary, first);
	/* Only after note_trace(), since any entry marks its trace as noted. */
	for (const struct span_node *node = tree->nodes; node < tree->nodes + tree->count; node++)
		if (!node->is_entry && !node->is_instant &&
		    !(node->is_plain &&
		      node->end_ns - node->start_ns < MAX(request_ns, summary->inner.min_ns)))
			add_inner(summary, span_tree_event(tree, node), request_ns);
}

static void write_inner(struct summary_writer *summary)
{
	struct slowest *inner = &summary->inner;
	struct spill *body = &summary->bytes->body;
	size_t start = body->recent.len,
	       count = MIN(FEW_INNER + summary->head.request_count / REQUESTS_PER_SLOWEST,
			   MAX_SLOWEST - 1);

	slowest_sort(&summary->services, inner);
	slowest_encode(&summary->services, inner, &body->recent, 0, count);
	summary->head.inner = end_block(body, start);
	summary->head.longest_inner_ns =
		MAX(inner->count ? inner->heap[0].dur_ns : -1, summary->open_ns);
	summary->head.unlisted_inner_ns =
		MAX(inner->count > count ? inner->heap[count].dur_ns : -1, summary->open_ns);
	entries_free(inner->heap, inner->count);
}

static void finish(struct writer *writer)
{
	struct summary_writer *summary = summary_of(writer);
	struct summary_head *head = &summary->head;
	struct buffer *out = &summary->bytes->head;
	struct spill *body = &summary->bytes->body;

	if (summary->run_count)
		write_run(summary);
	write_inner(summary);
	slowest_sort(&summary->services, &summary->slowest);

	size_t start = body->recent.len;

	slowest_encode(&summary->services, &summary->slowest, &body->recent, HEAD_SLOWEST,
		       head->request_count / REQUESTS_PER_SLOWEST);
	head->next_slowest = end_block(body, start);
	head->flags |= summary->minutes.is_full ? SUMMARY_LACKS_STEPS : 0;
	head->list_bytes = (uint32_t)summary->list.len;
	buffer_append(out, head, sizeof(*head));
	buffer_append_str(out, buffer_str(&summary->list));
	start = out->len;
	slowest_encode(&summary->services, &summary->slowest, out, 0, HEAD_SLOWEST);
	((struct summary_head *)out->data)->slowest_bytes = (uint32_t)(out->len - start);
	summary_minutes_append(&summary->minutes, out);

	summary_minutes_free(&summary->minutes);
	entries_free(summary->slowest.heap, summary->slowest.count);
	services_free(&summary->services);
	buffer_free(&summary->list);
	free(summary->run);
	free(summary);
}

struct writer *summary_writer_open(struct writer_context context)
{
	static const struct writer_ops ops = {
		.outline = add_outline,
		.trace = add_trace,
		.finish = finish,
	};
	struct summary_writer *summary = must_alloc(sizeof(*summary));

	summary->writer.ops = &ops;
	summary->bytes = context.sink;
	summary->bytes->body.scratch_dir = context.scratch_dir;
	summary->catalog = context.track_table->catalog;
	summary->services.track_table = context.track_table;
	summary->service_thread = UINT32_MAX;
	summary->has_error_key = catalog_find_text(summary->catalog, STR("error"));
	summary->may_have_pauses = catalog_may_have_pauses(summary->catalog);
	summary->has_pieces =
		context.track_table->resumed_at.count || context.track_table->cut_at.count;
	summary->head.first_ns = INT64_MAX;
	summary->head.last_ns = INT64_MIN;
	summary->open_ns = -1;
	return &summary->writer;
}
