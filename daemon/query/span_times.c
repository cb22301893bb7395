#include "daemon/query/span_times.h"

#include "lib/base/alloc.h"
#include "lib/model/span_context.h"

/* Added to the number of a process, to make an owner that no thread is. */
#define OF_SPANS_WITHOUT_THREAD (UINT64_C(1) << 32)
#define OF_ASYNC_SPANS (UINT64_C(2) << 32)

static uint64_t process_of(const struct span_times *times, const struct event *event)
{
	return catalog_process_of(times->catalog, event->thread);
}

static int by_owner_and_start(const void *a, const void *b)
{
	const struct span_time *first = a, *second = b;

	return first->owner != second->owner ? ASCENDING(first->owner, second->owner)
					     : ASCENDING(first->start_ns, second->start_ns);
}

static void merge(struct span_times *times, bool joins_pairs)
{
	size_t kept = 0;

	for (size_t i = 0; i < times->count; i++) {
		struct span_time time = times->items[i],
				 *last = kept ? &times->items[kept - 1] : NULL;

		if (last && last->owner == time.owner &&
		    (time.start_ns <= last->end_ns || (joins_pairs && i % 2)))
			last->end_ns = MAX(last->end_ns, time.end_ns);
		else
			times->items[kept++] = time;
	}
	times->count = kept;
}

void span_times_sort(struct span_times *times)
{
	if (times->count)
		qsort(times->items, times->count, sizeof(*times->items), by_owner_and_start);
	merge(times, false);
	if (times->count > SPAN_TIMES_MAX)
		merge(times, true);
}

void span_times_add_time(struct span_times *times, struct span_time time)
{
	if (times->count && times->count % (2 * (size_t)SPAN_TIMES_MAX) == 0)
		span_times_sort(times);
	ARRAY_RESERVE(times->items, times->capacity, times->count + 1);
	times->items[times->count++] = time;
}

static void add(struct span_times *times, uint64_t owner, const struct event *span)
{
	span_times_add_time(times,
			    (struct span_time){ owner, span->ts_ns, event_nesting_end_ns(span) });
}

void span_times_add(struct span_times *times, const struct event *span)
{
	if (!span_has_thread(times->catalog, span)) {
		add(times, OF_SPANS_WITHOUT_THREAD + process_of(times, span), span);
		return;
	}
	add(times, span->thread, span);
	if (event_is_async(span))
		add(times, OF_ASYNC_SPANS + process_of(times, span), span);
}

/* Equal if they overlap. */
static int compare_times(const void *key, const void *item)
{
	const struct span_time *wanted = key, *time = item;

	if (wanted->owner != time->owner)
		return ASCENDING(wanted->owner, time->owner);
	return wanted->end_ns <= time->start_ns ? -1 : wanted->start_ns >= time->end_ns;
}

bool span_times_meet(const struct span_times *times, struct span_time wanted)
{
	return times->count &&
	       bsearch(&wanted, times->items, times->count, sizeof(wanted), compare_times);
}

static bool overlaps(const struct span_times *times, uint64_t owner, const struct event *event)
{
	struct span_time wanted = { owner, event->ts_ns,
				    event->kind == EVENT_SAMPLE ? event->ts_ns + 1
								: event_end_ns(event) };

	return span_times_meet(times, wanted);
}

bool span_times_overlap(const struct span_times *times, const struct event *pause)
{
	return overlaps(times, pause->thread, pause) ||
	       overlaps(times, OF_SPANS_WITHOUT_THREAD + process_of(times, pause), pause);
}

bool span_times_cover(const struct span_times *times, const struct event *sample)
{
	return span_times_overlap(times, sample) ||
	       overlaps(times, OF_ASYNC_SPANS + process_of(times, sample), sample);
}

void span_times_free(struct span_times *times)
{
	free(times->items);
}
