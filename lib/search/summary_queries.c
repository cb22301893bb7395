/* The three queries of a summary. Each takes what it can from the head, and then walks the pages.
 */
#include <strings.h>

#include "lib/base/units.h"
#include "lib/rules/trace_ids.h"
#include "lib/search/summary_blocks.h"
#include "lib/search/summary_source.h"
#include "lib/timeline/sorter.h"

#define SORT_BYTES (8 * MiB)

static bool is_within(struct summary_window window, int64_t ns)
{
	return ns >= window.since_ns && ns < window.until_ns;
}

static bool may_have_requests(const struct file_summary *summary, struct summary_window window)
{
	return summary->facts.request_count && summary->facts.first_ns < window.until_ns &&
	       summary->facts.last_ns >= window.since_ns;
}

static bool is_request_within(const struct summary_page *page, struct summary_window window)
{
	return page->flags & ENTRY_IS_REQUEST && is_within(window, page->request.start_ns);
}

static int walk_all_requests(struct file_summary *summary, struct page_walk *walk,
			     struct error *error)
{
	int err = summary->head.flags & SUMMARY_LACKS_REQUESTS ? summary_read_file(summary, error)
							       : 0;

	walk->last_key = UINT64_MAX;
	return err ? err : summary_walk(summary, walk, error);
}

struct slowest_query {
	struct page_walk walk;
	struct summary_window window;
	struct summary_visitor *visitor;
	uint64_t seen, given; /* of the stored slowest: all, and those in the window */
	struct sorter sorter;
	struct buffer texts, event;
};

/* Returns whether the query goes on. */
static bool give_stored(struct slowest_query *query, struct str bytes, uint64_t request_count)
{
	struct summary_page page;

	for (summary_page_open(&page, bytes); summary_page_next(&page); query->seen++) {
		if (!is_request_within(&page, query->window))
			continue;
		summary_page_show_id(&page);
		query->given++;
		if (!query->visitor->request(query->visitor, &page.request))
			return false;
	}
	return query->seen < request_count;
}

/* The sorter takes events, so a request becomes one: its texts are the args, the lengths of the
 * first three are `thread`, `source` and `category`, and the id and `name` break ties. */
static bool add_to_sorter(struct page_walk *walk, struct summary_page *page)
{
	struct slowest_query *query = CONTAINER_OF(walk, struct slowest_query, walk);
	const struct summary_request *request = &page->request;
	uint64_t ties[2];

	if (!is_request_within(page, query->window))
		return true;
	summary_page_show_id(page);
	summary_tie_break(request, ties);
	query->texts.len = query->event.len = 0;
	buffer_append_str(&query->texts, request->trace);
	buffer_append_str(&query->texts, request->name);
	buffer_append_str(&query->texts, request->host);
	buffer_append_str(&query->texts, request->service);
	sorter_add(&query->sorter,
		   event_append(&query->event,
				&(struct event){ .flags = EVENT_HAS_ID,
						 .count = request->is_error,
						 .thread = (uint32_t)request->trace.len,
						 .source = (uint32_t)request->name.len,
						 .category = (uint32_t)request->host.len,
						 .name = (uint32_t)ties[1],
						 .ts_ns = request->start_ns,
						 .dur_ns = request->dur_ns },
				buffer_str(&query->texts),
				&(struct event_extras){ .id = ties[0] }));
	return true;
}

static void key_of_request(const void *unused, const struct event *event, struct sort_key *key)
{
	(void)unused;
	*key = (struct sort_key){ { ~sort_word(event->dur_ns), sort_word(event->ts_ns),
				    event_id(event), (uint64_t)event->name << 32 } };
}

static void give_sorted(struct slowest_query *query)
{
	uint64_t count = 0;

	sorter_rewind(&query->sorter);
	for (const struct event *event; (event = sorter_next(&query->sorter));) {
		struct str texts = event_args(event);
		struct summary_request request = {
			.trace = { texts.data, event->thread },
			.name = { texts.data + event->thread, event->source },
			.host = { texts.data + event->thread + event->source, event->category },
			.service = str_after(texts, (size_t)event->thread + event->source +
							    event->category),
			.start_ns = event->ts_ns,
			.dur_ns = event->dur_ns,
			.is_error = event->count,
		};

		if (count++ >= query->given && !query->visitor->request(query->visitor, &request))
			return;
	}
}

int file_summary_slowest(struct file_summary *summary, struct summary_window window,
			 struct summary_visitor *visitor, struct error *error)
{
	struct slowest_query query = { .walk.put = add_to_sorter,
				       .window = window,
				       .visitor = visitor };
	uint64_t count = summary->facts.request_count;

	if (!may_have_requests(summary, window) || !give_stored(&query, summary->slowest, count))
		return 0;
	if (!summary_read_page(summary, summary->head.next_slowest) &&
	    !give_stored(&query, buffer_str(&summary->page), count))
		return 0;
	query.sorter = (struct sorter){ .key_of = key_of_request,
					.memory_bytes = SORT_BYTES,
					.scratch_dir = summary->scratch_dir };

	int err = walk_all_requests(summary, &query.walk, error);

	if (!err)
		give_sorted(&query);
	buffer_free(&query.texts);
	buffer_free(&query.event);

	int sort_err = sorter_free(&query.sorter);

	return err ? err : summary_check_scratch(sort_err, summary->scratch_dir, error);
}

int64_t file_summary_inner_spans(struct file_summary *summary, struct summary_visitor *visitor)
{
	struct slowest_query query = { .window = SUMMARY_ALL_TIME, .visitor = visitor };

	if (summary_read_page(summary, summary->head.inner))
		return summary->head.longest_inner_ns;
	give_stored(&query, buffer_str(&summary->page), 0);
	return summary->head.unlisted_inner_ns;
}

struct trace_query {
	struct page_walk walk;
	struct str wanted;
	struct summary_visitor *visitor;
	bool matches; /* the id of the current entry */
};

static bool starts_with(struct str text, struct str prefix)
{
	return text.len >= prefix.len && !strncasecmp(text.data, prefix.data, prefix.len);
}

static bool is_exact(const struct summary_page *page, struct str wanted)
{
	struct trace_id id = { { 0, 0 } };

	if ((page->flags & ENTRY_ID_MASK) == ENTRY_NAMED_ID)
		return str_equal(page->id, wanted);
	memcpy((char *)(&id + 1) - page->id.len, page->id.data, page->id.len);
	return trace_id_is(id, wanted);
}

static bool give_of_trace(struct page_walk *walk, struct summary_page *page)
{
	struct trace_query *query = CONTAINER_OF(walk, struct trace_query, walk);
	struct summary_visitor *visitor = query->visitor;

	if (!(page->flags & ENTRY_ID_MASK))
		return true;
	if (!(page->flags & ENTRY_SAME_ID)) {
		uint64_t key = summary_id_key(page->flags, page->id);

		query->matches = false;
		if (key < walk->first_key || key > walk->last_key)
			return true;
		summary_page_show_id(page);

		bool exact = is_exact(page, query->wanted);

		query->matches = exact || starts_with(page->request.trace, query->wanted);
		if (query->matches && visitor->trace)
			visitor->trace(visitor, page->request.trace, exact);
	}
	return !query->matches || !(page->flags & ENTRY_IS_REQUEST) || !visitor->request ||
	       visitor->request(visitor, &page->request);
}

int file_summary_traces(struct file_summary *summary, struct str wanted,
			struct summary_visitor *visitor, struct error *error)
{
	struct trace_query query = { .walk.put = give_of_trace,
				     .wanted = wanted.len ? wanted : STR(""),
				     .visitor = visitor };

	summary_key_range(query.wanted, &query.walk.first_key, &query.walk.last_key);
	return summary_walk(summary, &query.walk, error);
}

struct step_query {
	struct page_walk walk;
	struct summary_window window;
	int64_t origin_ns, every_ns;
	struct summary_visitor *visitor;
};

static bool give_as_step(struct page_walk *walk, struct summary_page *page)
{
	struct step_query *query = CONTAINER_OF(walk, struct step_query, walk);
	const struct summary_request *request = &page->request;

	if (is_request_within(page, query->window))
		query->visitor->step(
			query->visitor,
			&(struct summary_step){
				.start_ns = summary_step_start(request->start_ns, query->origin_ns,
							       query->every_ns),
				.count = 1,
				.errors = request->is_error,
				.worst_ns = request->dur_ns,
				.buckets =
					&(struct histogram_count){
						histogram_bucket(request->dur_ns), 1 },
				.bucket_count = 1 });
	return true;
}

static bool take_minute(struct wire *wire, struct summary_step *step,
			struct histogram_count *buckets)
{
	uint64_t bucket = 0;

	*step = (struct summary_step){ .buckets = buckets };
	step->start_ns = (int64_t)wire_varint(wire);
	step->errors = wire_varint(wire);
	step->worst_ns = (int64_t)wire_varint(wire);
	step->bucket_count = wire_varint(wire);
	if (step->bucket_count > HISTOGRAM_BUCKETS || step->start_ns > EVENT_MAX_NS)
		return false;
	for (size_t i = 0; i < step->bucket_count; i++) {
		if ((bucket += wire_varint(wire)) >= HISTOGRAM_BUCKETS)
			return false;
		buckets[i] = (struct histogram_count){ (uint32_t)bucket, wire_varint(wire) };
		step->count += buckets[i].count;
	}
	return !wire->failed;
}

/* Returns whether each stored minute is either outside the window, or inside it and in one step. */
static bool walk_minutes(const struct file_summary *summary, const struct step_query *query,
			 struct summary_visitor *visitor)
{
	struct histogram_count buckets[HISTOGRAM_BUCKETS];
	struct summary_step step;

	for (struct wire wire = wire_of(summary->steps); wire.at < wire.end;) {
		if (!take_minute(&wire, &step, buckets))
			return false;

		int64_t first_ns = MAX(step.start_ns, summary->facts.first_ns),
			last_ns = MIN(step.start_ns + NS_PER_MINUTE - 1, summary->facts.last_ns);

		if (last_ns < query->window.since_ns || first_ns >= query->window.until_ns)
			continue;
		step.start_ns = summary_step_start(first_ns, query->origin_ns, query->every_ns);
		if (!is_within(query->window, first_ns) || !is_within(query->window, last_ns) ||
		    step.start_ns != summary_step_start(last_ns, query->origin_ns, query->every_ns))
			return false;
		if (visitor)
			visitor->step(visitor, &step);
	}
	return true;
}

int file_summary_steps(struct file_summary *summary, struct summary_window window,
		       int64_t origin_ns, int64_t every_ns, struct summary_visitor *visitor,
		       struct error *error)
{
	struct step_query query = { { .put = give_as_step }, window, origin_ns, every_ns, visitor };

	if (!may_have_requests(summary, window))
		return 0;
	if (summary->head.flags & SUMMARY_LACKS_STEPS || !walk_minutes(summary, &query, NULL))
		return walk_all_requests(summary, &query.walk, error);
	walk_minutes(summary, &query, visitor);
	return 0;
}
