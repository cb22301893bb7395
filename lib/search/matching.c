#include "lib/search/matching.h"

#include "lib/base/alloc.h"
#include "lib/model/pause.h"
#include "lib/rules/evaluator.h"
#include "lib/scan/file_scan.h"
#include "lib/search/request_filter.h"
#include "lib/search/slice_request.h"
#include "lib/timeline/order.h"

#define SORT_BYTES (20 * MiB)
/* The matches of async ids are not searched for ended ones until there are this many. */
#define FEW_OPEN_MATCHES 1024

struct judge {
	struct event_consumer consumer;
	const struct match_query *query;
	struct evaluation evaluation;
	struct evaluator evaluator;
	struct slice_requests requests;
	struct ranking *ranking;

	struct ranking of_threads; /* slices without ids */
	bool has_spans;
	uint64_t track;
	struct map match_ends; /* by async id, or 0 on a thread: sort_word() of the last match's */
	size_t prune_at;
};

/* What the unsorted spans of one thread were judged by. */
struct thread_use {
	bool is_used;
	uint32_t process_name, thread_name;
};

struct reading {
	struct scan scan;
	struct file_scan files;
	struct timeline *timeline;

	struct judge judge;
	bool uses_entry;
	struct ranking doubtful; /* spans that match or not, by whether their parent is remote */
	struct thread_use *threads;
	size_t thread_capacity;
	struct buffer copy;
};

static struct ranking ranking_like(const struct ranking *ranking)
{
	return (struct ranking){ .limit = ranking->limit,
				 .floor_ns = ranking->floor_ns,
				 .times.scratch_dir = ranking->times.scratch_dir };
}

static bool matches(struct judge *judge, const struct event *slice)
{
	return !judge->query->expression || evaluate(&judge->evaluator, slice) == TRUTH_YES;
}

static bool is_candidate(const struct judge *judge, const struct event *slice)
{
	int64_t start_ns = event_extras(slice).began_ns;

	return event_end_ns(slice) - start_ns >= judge->ranking->floor_ns &&
	       start_ns >= judge->query->window.since_ns &&
	       start_ns < judge->query->window.until_ns;
}

static void rank(struct judge *judge, const struct event *slice, struct ranking *ranking)
{
	struct summary_request request = request_of_slice(&judge->requests, slice);

	if (!judge->query->trace.len || str_equal(request.trace, judge->query->trace))
		ranking_add(ranking, &request);
}

static void forget_ended(struct judge *judge, int64_t now_ns)
{
	struct map old = judge->match_ends;

	judge->match_ends = (struct map){ 0 };
	for (size_t i = 0; i < old.capacity; i++)
		if (old.slots[i].value > sort_word(now_ns))
			map_set(&judge->match_ends, old.slots[i].key, old.slots[i].value);
	judge->prune_at = 2 * judge->match_ends.count + FEW_OPEN_MATCHES;
	map_free(&old);
}

static void judge_without_ids(struct judge *judge, const struct event *slice)
{
	uint64_t track = track_of(judge->evaluation.track_table, slice);
	uint64_t group = event_is_async(slice) ? async_group_of(slice) : 0;

	if (track != judge->track || judge->match_ends.count >= judge->prune_at)
		forget_ended(judge, track != judge->track ? INT64_MAX : slice->ts_ns);
	judge->track = track;

	uint64_t outer_end = map_get(&judge->match_ends, group),
		 end = sort_word(event_end_ns(slice));

	if ((sort_word(slice->ts_ns) < outer_end && end <= outer_end) || !matches(judge, slice) ||
	    event_is_pause(judge->evaluation.catalog, slice))
		return;
	map_set(&judge->match_ends, group, MAX(end, outer_end));
	if (is_candidate(judge, slice))
		rank(judge, slice, group ? judge->ranking : &judge->of_threads);
}

static void judge_sorted(struct event_consumer *consumer, const struct event *event)
{
	struct judge *judge = CONTAINER_OF(consumer, struct judge, consumer);

	if (event->kind != EVENT_SLICE)
		return;
	judge->has_spans |= span_context_of(event) != NULL;
	if (slice_goes_on(event))
		return;
	if (!span_context_of(event))
		judge_without_ids(judge, event);
	else if (is_candidate(judge, event) && matches(judge, event))
		rank(judge, event, judge->ranking);
}

static void judge_init(struct judge *judge, const struct match_query *query,
		       struct timeline *timeline, struct ranking *ranking)
{
	const struct track_table *track_table = timeline_track_table(timeline);

	*judge = (struct judge){ .consumer = { judge_sorted },
				 .query = query,
				 .evaluation = { (struct catalog *)track_table->catalog,
						 track_table },
				 .requests.services.track_table = track_table,
				 .ranking = ranking,
				 .of_threads = ranking_like(ranking) };
	if (query->expression)
		evaluator_init(&judge->evaluator, &judge->evaluation, query->expression);
}

static void judge_free(struct judge *judge)
{
	evaluator_free(&judge->evaluator);
	matcher_free(&judge->evaluation.matcher);
	slice_requests_free(&judge->requests);
	ranking_free(&judge->of_threads);
	map_free(&judge->match_ends);
}

static int drain(const struct match_query *query, struct timeline *timeline, bool has_spans,
		 struct ranking *ranking)
{
	struct judge judge;

	judge_init(&judge, query, timeline, ranking);
	if (query->expression && expression_uses(query->expression, 1u << OF_ENTRY))
		timeline_set_depth_first(timeline);

	int err = timeline_drain(timeline, &judge.consumer);

	if (!has_spans && !judge.has_spans)
		ranking_merge(ranking, &judge.of_threads);
	judge_free(&judge);
	return err;
}

int match_timeline(const struct match_query *query, struct timeline *timeline,
		   struct ranking *ranking)
{
	return drain(query, timeline, false, ranking);
}

static struct thread_use names_of(const struct track_table *track_table, uint32_t thread)
{
	const struct process_info *process = process_info_of(track_table, thread);

	return (struct thread_use){ true, process->name ? process->name : process->program,
				    track_table->threads[thread].name };
}

static bool matches_as_entry(struct reading *reading, const struct event *span)
{
	reading->copy.len = 0;

	const struct event *copy = buffer_append(&reading->copy, span, span->size);

	((struct span_context *)span_context_of(copy))->flags |= SPAN_PARENT_ELSEWHERE;
	return matches(&reading->judge, copy);
}

static void judge_unsorted(struct reading *reading, const struct event *span)
{
	struct judge *judge = &reading->judge;

	ARRAY_RESERVE(reading->threads, reading->thread_capacity, span->thread + 1ul);

	struct thread_use *use = &reading->threads[span->thread];

	if (unlikely(!use->is_used))
		*use = names_of(judge->evaluation.track_table, span->thread);
	if (span->kind != EVENT_SLICE)
		return;
	judge->has_spans = true;
	if (!is_candidate(judge, span))
		return;

	bool is_match = matches(judge, span);

	if (reading->uses_entry && !span_is_entry(span_context_of(span)) &&
	    matches_as_entry(reading, span) != is_match)
		rank(judge, span, &reading->doubtful);
	else if (is_match)
		rank(judge, span, judge->ranking);
}

static int take_unsorted(struct scan *scan, const struct scan_batch *batch)
{
	struct reading *reading = CONTAINER_OF(scan, struct reading, scan);
	const char *rest = batch->events.data;

	track_table_grow(timeline_track_table(reading->timeline));
	EACH_EVENT(event, batch->events) {
		if (!event_is_in_trace(event) ||
		    event->flags & (EVENT_UNFINISHED | EVENT_CONTINUED | EVENT_CONTINUES))
			continue;
		if (rest != (const char *)event)
			timeline_add(reading->timeline, str_between(rest, (const char *)event));
		rest = (const char *)event + event->size;
		judge_unsorted(reading, event);
	}
	timeline_add(reading->timeline, str_between(rest, str_end(batch->events)));
	return 0;
}

static int take_to_sort(struct scan *scan, const struct scan_batch *batch)
{
	timeline_add(CONTAINER_OF(scan, struct reading, scan)->timeline, batch->events);
	return 0;
}

/* Whether a name came after spans that were judged without it. */
static bool has_late_name(const struct reading *reading)
{
	for (uint32_t thread = 0; thread < reading->thread_capacity; thread++) {
		struct thread_use use = reading->threads[thread];
		struct thread_use now =
			use.is_used ? names_of(timeline_track_table(reading->timeline), thread)
				    : use;

		if (now.process_name != use.process_name || now.thread_name != use.thread_name)
			return true;
	}
	return false;
}

static bool is_in_doubt(struct reading *reading, struct ranking *found)
{
	if (reading->doubtful.times.recent.len || reading->doubtful.times.file_bytes)
		return true;
	ranking_sort(found);
	ranking_sort(&reading->doubtful);
	for (size_t i = 0; i < reading->doubtful.count; i++)
		if (ranking_may_take(found, &reading->doubtful.rows[i]))
			return true;
	return false;
}

/* Only the tree of its trace says whether a span that was cut is an entry. */
static bool sorts_spans(struct timeline *timeline)
{
	return timeline_track_table(timeline)->trace_starts.count;
}

/* Clears `*is_unsorted`, and adds nothing, if the file must be read again and sorted. */
static int read_file(const struct match_query *query, const char *path, bool *is_unsorted,
		     struct ranking *ranking, struct error *error)
{
	struct source_counts source_counts = { 0 };
	struct ranking found = ranking_like(ranking);
	struct catalog catalog;

	catalog_init(&catalog);

	struct reading reading = {
		.scan = { .catalog = &catalog, .put = *is_unsorted ? take_unsorted : take_to_sort },
		.timeline = timeline_new(
			&(struct timeline_options){ .catalog = &catalog,
						    .source_counts = &source_counts,
						    .memory_bytes = SORT_BYTES,
						    .scratch_dir = query->scratch_dir }),
		.uses_entry =
			query->expression && expression_uses(query->expression, 1u << OF_ENTRY),
		.doubtful = ranking_like(ranking),
	};

	judge_init(&reading.judge, query, reading.timeline, &found);
	file_scan_init(&reading.files, &reading.scan, query->scratch_dir, NULL);

	int err = scan_file(&reading.files, &(struct saved_file){ .path = path, .fd = -1 }, error);

	if (!err && ((err = timeline_close(reading.timeline)) ||
		     (err = drain(query, reading.timeline, reading.judge.has_spans, &found))))
		error_set(error, err, "cannot sort %s with scratch files in %s: %s", path,
			  query->scratch_dir, strerror(-err));
	if (!has_late_name(&reading) && !is_in_doubt(&reading, &found) &&
	    !(reading.uses_entry && reading.judge.has_spans && sorts_spans(reading.timeline)))
		ranking_merge(ranking, &found);
	else
		*is_unsorted = false;
	ranking_free(&found);
	ranking_free(&reading.doubtful);
	judge_free(&reading.judge);
	file_scan_free(&reading.files);
	timeline_free(reading.timeline);
	source_counts_free(&source_counts);
	free(reading.threads);
	buffer_free(&reading.copy);
	catalog_free(&catalog);
	return err;
}

int match_file(const struct match_query *query, const char *path, bool is_pipe,
	       struct ranking *ranking, struct error *error)
{
	bool is_unsorted = !is_pipe;
	int err = read_file(query, path, &is_unsorted, ranking, error);

	return err || is_unsorted || is_pipe ? err
					     : read_file(query, path, &is_unsorted, ranking, error);
}
