/* A checkpoint holds each process's latest time before its segment. So the checkpoints are read
 * backwards until one is older than every look-back, and only the segments after it are scanned. */
#include "lib/pipeline/spool_past.h"

#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/model/pause.h"
#include "lib/model/span_args.h"
#include "lib/scan/spool_scan.h"
#include "lib/spool/store.h"

/* A scan of one earlier file, which numbers its processes differently from the current catalog. */
struct search {
	struct scan scan;
	const struct map *process_of_key;    /* only the processes that have a look-back */
	const struct time_range *look_backs; /* by current process number */
	uint32_t *processes; /* by stored process: 0 until looked up, then 1 + current_process() */
	size_t capacity;
	const struct map *traces;
	bool has_ids_in_args; /* the batch's catalog has their key */

	struct time_range *uncovered; /* used when scanning a checkpoint */
	bool any_uncovered;
	struct timeline *timeline; /* used when scanning a segment */
};

/* The number of the event's process in the current catalog, or 0 if it has no look-back. */
static uint32_t current_process(struct search *search, const struct catalog *stored,
				const struct event *event)
{
	uint32_t process = catalog_process_of(stored, event->thread);

	ARRAY_RESERVE(search->processes, search->capacity, process + 1ul);
	if (!search->processes[process])
		search->processes[process] =
			1 + (uint32_t)map_get(search->process_of_key,
					      catalog_process_key(stored, process));
	return search->processes[process] - 1;
}

static void note_uncovered(struct search *search, uint32_t look_back, int64_t latest_ns)
{
	struct time_range range = search->look_backs[look_back];

	if (range.any && range.start_ns <= latest_ns)
		time_range_extend(&search->uncovered[look_back], range.start_ns, latest_ns);
	search->any_uncovered |=
		range.any &&
		range.start_ns - (look_back == LOOK_BACK_OF_TRACES ? LOOK_BACK_SKEW_NS : 0) <=
			latest_ns;
}

/* Always returns false, so that nothing from the checkpoint enters the current catalog. */
static bool note_latest_time(struct scan *scan, const struct scan_batch *stored,
			     const struct event *event)
{
	struct search *search = CONTAINER_OF(scan, struct search, scan);

	if (event->kind == EVENT_PROPERTY && event->property == PROPERTY_LATEST_NS) {
		note_uncovered(search, current_process(search, stored->catalog, event),
			       event->number);
		note_uncovered(search, LOOK_BACK_OF_TRACES, event->number);
	}
	return false;
}

static int note_keys(struct scan *scan, const struct scan_batch *stored)
{
	CONTAINER_OF(scan, struct search, scan)->has_ids_in_args =
		span_keys_of(stored->catalog).trace;
	return 0;
}

/* Only a timeline can tell the trace of an event that has its ids in args, or has them from the
 * slice around it, or whose trace has a name and so depends on its host. */
static bool may_be_in_traces(const struct search *search, const struct event *event)
{
	const struct span_context *span = span_context_of(event);

	if (span && !(span->flags & SPAN_NAMED_TRACE))
		return map_get(search->traces, trace_id_hash(span->trace_id));
	return (span || (search->has_ids_in_args && event->kind != EVENT_SAMPLE)) &&
	       event->ts_ns >= search->look_backs[LOOK_BACK_OF_TRACES].start_ns - LOOK_BACK_SKEW_NS;
}

static bool is_in_look_back(struct scan *scan, const struct scan_batch *stored,
			    const struct event *event)
{
	struct search *search = CONTAINER_OF(scan, struct search, scan);

	if (event->kind == EVENT_PROPERTY)
		return event->property == PROPERTY_HOST
			       ? search->traces->count > 0
			       : (event->property == PROPERTY_SCRIPT_USER ||
				  event->property == PROPERTY_SCRIPTS_NS) &&
					 current_process(search, stored->catalog, event);
	if (event->kind > EVENT_PROPERTY || event->kind == EVENT_COUNTER)
		return false;
	if (search->traces->count && may_be_in_traces(search, event))
		return true;
	/* Nothing encloses it by time. */
	if (event_is_in_trace(event) && !span_has_thread(stored->catalog, event))
		return false;

	uint32_t process = current_process(search, stored->catalog, event);
	struct time_range range = search->look_backs[process];

	return process && range.any && event->ts_ns <= range.end_ns &&
	       (event->ts_ns >= range.start_ns ||
		(event_end_ns(event) > range.start_ns && event_is_pause(stored->catalog, event)));
}

static int add_events(struct scan *scan, const struct scan_batch *batch)
{
	if (batch->events.len)
		timeline_add(CONTAINER_OF(scan, struct search, scan)->timeline, batch->events);
	return 0;
}

/* Sets `search.uncovered` to the look-backs that start before `segment` does. Returns whether there
 * are any. */
static bool find_uncovered(struct search search, const char *state_dir, uint64_t segment,
			   size_t count)
{
	memset(search.uncovered, 0, count * sizeof(*search.uncovered));
	search.scan.wants = note_latest_time;
	scan_checkpoint(&search.scan, &(struct spool_source){ .dir = state_dir },
			store_checkpoint_for(state_dir, segment));
	free(search.processes);
	return search.any_uncovered;
}

static int load_segment(struct search search, const char *state_dir, uint64_t number)
{
	search.scan.begin_batch = note_keys;
	search.scan.wants = is_in_look_back;

	int err = scan_segments(
		&search.scan, &(struct spool_source){ .dir = state_dir },
		(struct spool_range){ .first_segment = number, .last_segment = number });

	free(search.processes);
	return err == -ENOENT ? 0 : err;
}

static int load(struct past *base, struct look_backs *wanted, struct timeline *timeline)
{
	struct time_range *look_backs = wanted->ranges;
	size_t count = wanted->count;
	const struct spool_past *past = CONTAINER_OF(base, struct spool_past, past);
	struct map process_of_key = { 0 };
	struct search search = { .scan = { .catalog = past->catalog, .put = add_events },
				 .process_of_key = &process_of_key,
				 .look_backs = look_backs,
				 .traces = &wanted->traces,
				 .uncovered = must_alloc(count * sizeof(*look_backs)),
				 .timeline = timeline };
	struct store_listing segments;
	int err = store_list(past->state_dir, STORE_SEGMENT, &segments);
	size_t end = 0;

	for (uint32_t i = 1; i < count; i++)
		if (look_backs[i].any)
			map_set(&process_of_key, catalog_process_key(past->catalog, i), i);
	while (end < segments.count && segments.numbers[end] < past->segment)
		end++;

	size_t first = end;

	while (find_uncovered(search, past->state_dir,
			      first < end ? segments.numbers[first] : past->segment, count) &&
	       first)
		first--;
	for (; first < end && !err; first++)
		err = load_segment(search, past->state_dir, segments.numbers[first]);
	memcpy(look_backs, search.uncovered, count * sizeof(*look_backs));
	map_free(&process_of_key);
	free(segments.numbers);
	free(search.uncovered);
	return err;
}

struct spool_past spool_past(const char *state_dir, uint64_t segment, struct catalog *catalog)
{
	return (struct spool_past){ { load }, state_dir, segment, catalog };
}
