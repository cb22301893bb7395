#include "lib/report/diff.h"

#include <math.h>

#include "lib/base/alloc.h"
#include "lib/base/map.h"
#include "lib/report/function_diff.h"
#include "lib/report/proportions.h"

/* A few calls give a poor estimate of the spread, so assume at least this share of the mean. */
#define MIN_SPREAD 0.05
/* A p99 that has moved by less than this, and by less than this share of the recording's time over
 * the slowest 1% of calls, is the scheduler's jitter. */
#define MIN_P99_CHANGE_NS 1e6
#define MIN_P99_WEIGHT 0.0005
/* A p99 is shown beside a mean that has moved the same way only if it has moved this much further.
 */
#define MIN_P99_OVER_MEAN 1.5

enum {
	BEFORE,
	AFTER
};

struct pair {
	struct change change;
	double variance[2]; /* of the mean or total */
	const struct span_stats *spans[2];
	bool is_root, is_in_trace;
};

struct pairs {
	struct map index_of_key;
	struct map shared_names; /* those that several rows of one recording have */
	struct pair *items;
	size_t count, capacity;
};

static uint64_t key_of_name(struct str name, bool is_async)
{
	return hash_str(name, is_async);
}

static void find_shared_names(struct pairs *pairs, struct recording recording)
{
	struct map seen = { 0 };

	for (size_t i = 0; i < recording.stats->span_count; i++) {
		const struct span_stats *span = &recording.stats->spans[i];
		uint64_t key =
			key_of_name(catalog_text(recording.catalog, span->name), span->is_async);

		if (!map_add(&seen, key, 1))
			map_set(&pairs->shared_names, key, 1);
	}
	map_free(&seen);
}

/* `service` is 0 unless the name alone is ambiguous. So a span is still compared after its service
 * is renamed, or after its sender starts to give ids. */
static struct pair *pair_of(struct pairs *pairs, struct change change, uint64_t service)
{
	uint64_t key = service ^ key_of_name(change.name, change.is_async);
	size_t index = map_get(&pairs->index_of_key, key);

	if (!index) {
		index = ++pairs->count;
		ARRAY_RESERVE(pairs->items, pairs->capacity, index);
		pairs->items[index - 1].change = change;
		map_set(&pairs->index_of_key, key, index);
	}
	return &pairs->items[index - 1];
}

static void add_spans(struct pairs *pairs, struct recording recording, int side, bool by_total)
{
	for (size_t i = 0; i < recording.stats->span_count; i++) {
		const struct span_stats *span = &recording.stats->spans[i];
		struct str name = catalog_text(recording.catalog, span->name),
			   service = stats_service_name(recording.stats, span);
		bool is_shared = map_get(&pairs->shared_names, key_of_name(name, span->is_async));
		struct pair *pair =
			pair_of(pairs,
				(struct change){ .kind = CHANGE_OF_SPAN,
						 .measure = by_total ? MEASURE_TOTAL : MEASURE_MEAN,
						 .name = name,
						 .file = STR(""),
						 .is_async = span->is_async },
				is_shared && span->service ? hash_str(service, 0) : 0);
		double count = (double)span->count, least = MIN_SPREAD * span->mean_ns,
		       scale = recording.total_scale;

		*(side == AFTER ? &pair->change.after : &pair->change.before) =
			by_total ? scale * (double)span->total_ns : span->mean_ns;
		*(side == AFTER ? &pair->change.count_after : &pair->change.count_before) =
			span->count;
		*(side == AFTER ? &pair->change.errors_after : &pair->change.errors_before) =
			span->errors;
		pair->spans[side] = span;
		pair->change.service = service;
		pair->is_in_trace |= span->service != 0;
		pair->is_root |= span->is_root;
		pair->variance[side] =
			fmax(span->squared_deviations / fmax(count - 1, 1), least * least) *
			(by_total ? scale * scale * count : 1 / count);
	}
}

/* Async slices are on no thread, so the busy time for them is the length of the recording. For
 * spans it is the time that requests took. */
static double busy_ns(const struct stats *stats, const struct pair *pair)
{
	if (pair->is_in_trace && stats->traced_ns)
		return (double)stats->traced_ns;
	return fmax(pair->change.is_async || !stats->busy_ns
			    ? fmax((double)stats->busy_ns,
				   (double)stats->end_ns - (double)stats->start_ns)
			    : (double)stats->busy_ns,
		    1);
}

static bool is_more_than_noise(struct pair *pair, const struct stats *before,
			       const struct stats *after, bool by_total)
{
	struct change *change = &pair->change;
	double difference = fabs(change->after - change->before),
	       variance = pair->variance[BEFORE] + pair->variance[AFTER];

	if (by_total) {
		if (!change->count_before || !change->count_after)
			variance = 0;
		change->weight = difference / fmax(busy_ns(before, pair), busy_ns(after, pair));
	} else if (change->count_before && change->count_after) {
		change->weight = difference * (double)change->count_after / busy_ns(after, pair);
	} else {
		variance = 0;
		change->weight = difference * (double)(change->count_before + change->count_after) /
				 busy_ns(change->count_after ? after : before, pair);
	}
	return change->weight >= MIN_WEIGHT && difference >= MIN_CHANGE * change->before &&
	       difference * difference >= MIN_STANDARD_ERRORS * MIN_STANDARD_ERRORS * variance;
}

/* Returns the root of that kind that occurs only on `side`, or NULL unless there is exactly one. */
static struct pair *only_unmatched_root(struct pairs *pairs, int side, bool is_async)
{
	struct pair *found = NULL;

	for (struct pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
		if (!pair->is_root || pair->change.is_async != is_async ||
		    (side == AFTER ? pair->change.count_before : pair->change.count_after))
			continue;
		if (found)
			return NULL;
		found = pair;
	}
	return found;
}

/* A root has no parent that would show its time. So if exactly one root appeared and one
 * disappeared, it counts as renamed, and if it is slower the two become one change. With several
 * such roots, such as names that contain ids, any match would be a guess. */
static void join_renamed_root(struct pairs *pairs, const struct stats *before,
			      const struct stats *after, bool by_total, bool is_async)
{
	struct pair *gone = only_unmatched_root(pairs, BEFORE, is_async),
		    *new = only_unmatched_root(pairs, AFTER, is_async);

	if (!gone || !new)
		return;

	struct pair joined = *new;

	joined.change.former_name = gone->change.name;
	joined.change.before = gone->change.before;
	joined.change.count_before = gone->change.count_before;
	joined.change.errors_before = gone->change.errors_before;
	joined.variance[BEFORE] = gone->variance[BEFORE];
	if (joined.change.after > joined.change.before &&
	    is_more_than_noise(&joined, before, after, by_total)) {
		*new = joined;
		*gone = (struct pair){ 0 };
	}
}

static bool p99_tells_more(const struct change *p99, const struct change *mean)
{
	double ratio = p99->after / p99->before, mean_ratio = mean->after / mean->before;

	if ((ratio > 1) != (mean_ratio > 1))
		return true;
	return ratio > 1 ? ratio > MIN_P99_OVER_MEAN * mean_ratio
			 : ratio < mean_ratio / MIN_P99_OVER_MEAN;
}

/* Writes up to two changes, and returns their end. `is_shown` is about the pair's own. */
static struct change *put_tail_changes(struct change *out, const struct pair *pair, bool is_shown,
				       const struct stats *before, const struct stats *after)
{
	struct series was = { before, pair->spans[BEFORE] }, is = { after, pair->spans[AFTER] };

	if (!was.span || !is.span)
		return out;

	struct change p99 = pair->change, rate = pair->change;
	double difference = fabs((double)is.span->p99_ns - (double)was.span->p99_ns);

	p99.measure = MEASURE_P99;
	p99.before = (double)was.span->p99_ns;
	p99.after = (double)is.span->p99_ns;
	p99.weight = difference * (double)is.span->count / 100 / busy_ns(after, pair);
	if ((difference >= MIN_P99_CHANGE_NS || p99.weight >= MIN_P99_WEIGHT) &&
	    p99s_differ(was, is) && (!is_shown || p99_tells_more(&p99, &pair->change)))
		*out++ = p99;
	rate.measure = MEASURE_ERROR_RATE;
	rate.before = (double)was.span->errors / (double)was.span->count;
	rate.after = (double)is.span->errors / (double)is.span->count;
	rate.weight =
		fabs(rate.after - rate.before) * (double)is.span->total_ns / busy_ns(after, pair);
	if (error_rates_differ(was, is))
		*out++ = rate;
	return out;
}

/* A cache that has filled may have grown by more than a leak, but it has stopped. */
static int rank_of(const struct change *change)
{
	return change->measure != MEASURE_BYTES ? 0
	       : change->is_growing             ? 3 + change->rose_last
	       : change->after > change->before ? 2
						: 1;
}

static int by_weight(const void *a, const void *b)
{
	const struct change *first = a, *second = b;

	return rank_of(first) != rank_of(second) ? DESCENDING(rank_of(first), rank_of(second))
						 : DESCENDING(first->weight, second->weight);
}

bool recordings_are_comparable(const struct stats *before, const struct stats *after)
{
	return (before->span_count && after->span_count) || functions_are_comparable(before, after);
}

struct change *diff_recordings(struct recording before, struct recording after, bool by_total,
			       size_t *count)
{
	struct pairs pairs = { 0 };

	if (before.stats->span_count && after.stats->span_count) {
		find_shared_names(&pairs, before);
		find_shared_names(&pairs, after);
		add_spans(&pairs, before, BEFORE, by_total);
		add_spans(&pairs, after, AFTER, by_total);
		join_renamed_root(&pairs, before.stats, after.stats, by_total, false);
		join_renamed_root(&pairs, before.stats, after.stats, by_total, true);
	}

	struct buffer of_functions = { 0 };

	diff_functions(&of_functions, before, after);

	struct change *changes = must_alloc((3 * pairs.count + 1) * sizeof(*changes) +
					    of_functions.len),
		      *end = changes + of_functions.len / sizeof(*changes);

	memcpy(changes, buffer_str(&of_functions).data, of_functions.len);
	buffer_free(&of_functions);
	for (size_t i = 0; i < pairs.count; i++) {
		struct pair *pair = &pairs.items[i];
		bool is_shown = is_more_than_noise(pair, before.stats, after.stats, by_total);

		if (is_shown)
			*end++ = pair->change;
		end = put_tail_changes(end, pair, is_shown, before.stats, after.stats);
	}
	*count = (size_t)(end - changes);
	qsort(changes, *count, sizeof(*changes), by_weight);
	map_free(&pairs.index_of_key);
	map_free(&pairs.shared_names);
	free(pairs.items);
	return changes;
}

double change_percent(const struct change *change)
{
	if (change->kind == CHANGE_OF_SPAN && (!change->count_before || !change->count_after))
		return 0;
	return change->before > 0 ? 100 * (change->after / change->before - 1) : INFINITY;
}
