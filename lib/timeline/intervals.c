#include "lib/timeline/intervals.h"

#include "lib/base/alloc.h"

#define BUCKETS_PER_DOUBLING 4
#define BUCKET_COUNT (64 * BUCKETS_PER_DOUBLING)
/* From a gap to one of SAMPLE_MAX_INTERVALS times its length. */
#define BUSY_BUCKETS (2 * BUCKETS_PER_DOUBLING)
/* The shortest of this many gaps may be jitter. */
#define GAPS_PER_OUTLIER 8
/* A thread with this many equal gaps, and no more unequal ones, has an interval of its own. */
#define MIN_REGULAR_GAPS 4

struct histogram {
	uint64_t total, counts[BUCKET_COUNT + BUSY_BUCKETS];
	double sums_ns[BUCKET_COUNT];
};

static void key_of(const void *context, const struct event *sample, struct sort_key *key)
{
	(void)context;
	*key = (struct sort_key){ { (uint64_t)sample->source << 32 | sample->thread,
				    sort_word(sample->ts_ns) } };
}

void intervals_init(struct intervals *intervals, const char *scratch_dir)
{
	intervals->samples = (struct sorter){ .key_of = key_of,
					      .memory_bytes = MiB,
					      .scratch_dir = scratch_dir };
}

void intervals_add(struct intervals *intervals, const struct event *sample,
		   const struct event *previous)
{
	/* This is the last sample of a profile whose other samples state their lengths, so it needs
	 * no estimate. */
	if (previous && previous->thread == sample->thread && !(previous->flags & EVENT_UNFINISHED))
		return;
	sorter_add(&intervals->samples, &(struct event){ .size = sizeof(*sample),
							 .thread = sample->thread,
							 .source = sample->source,
							 .ts_ns = sample->ts_ns });
}

/* `gap_ns` is not 0. */
static void count_gap(struct histogram *gaps, uint64_t gap_ns)
{
	int zeros = __builtin_clzll(gap_ns);
	uint64_t bucket = (uint64_t)(63 - zeros) * BUCKETS_PER_DOUBLING +
			  (gap_ns << zeros << 1) / (UINT64_MAX / BUCKETS_PER_DOUBLING + 1);

	gaps->total++;
	gaps->counts[bucket]++;
	gaps->sums_ns[bucket] += (double)gap_ns;
}

static size_t bucket_at_rank(const struct histogram *gaps, size_t bucket, uint64_t rank)
{
	for (; gaps->counts[bucket] <= rank; bucket++)
		rank -= gaps->counts[bucket];
	return bucket;
}

static uint64_t count_from(const struct histogram *gaps, size_t first, size_t buckets)
{
	uint64_t count = 0;

	while (buckets--)
		count += gaps->counts[first + buckets];
	return count;
}

/* Returns the bucket of the median gap during which the thread was busy. There must be at least one
 * gap. */
static size_t interval_bucket(const struct histogram *gaps)
{
	size_t shortest = bucket_at_rank(gaps, 0, gaps->total / GAPS_PER_OUTLIER);

	return bucket_at_rank(gaps, shortest, (count_from(gaps, shortest, BUSY_BUCKETS) - 1) / 2);
}

static int64_t interval_ns(const struct histogram *gaps)
{
	if (!gaps->total)
		return 0;

	size_t bucket = interval_bucket(gaps);

	return (int64_t)MIN(gaps->sums_ns[bucket] / (double)gaps->counts[bucket],
			    (double)EVENT_MAX_NS);
}

static bool is_regular(const struct histogram *gaps)
{
	return gaps->total && count_from(gaps, MAX(interval_bucket(gaps), 1) - 1, 3) >=
				      MAX(MIN_REGULAR_GAPS, (gaps->total + 1) / 2);
}

/* Takes the samples of one source, starting with `sample`, and returns the one after them. */
static const struct event *settle_source(struct sorter *samples, const struct event *sample,
					 struct track_table *track_table)
{
	struct histogram of_source = { 0 };
	struct buffer irregular = { 0 }; /* threads */
	uint32_t source = sample->source;

	while (sample && sample->source == source) {
		struct histogram of_thread = { 0 };
		uint64_t group = sorter_group(samples);
		uint32_t thread = sample->thread;

		for (int64_t previous_ns = sample->ts_ns;
		     (sample = sorter_next(samples)) && sorter_group(samples) == group;
		     previous_ns = sample->ts_ns) {
			uint64_t gap_ns = (uint64_t)sample->ts_ns - (uint64_t)previous_ns;

			if (gap_ns) {
				count_gap(&of_thread, gap_ns);
				count_gap(&of_source, gap_ns);
			}
		}
		if (is_regular(&of_thread))
			track_table->threads[thread].interval_ns = interval_ns(&of_thread);
		else
			buffer_append(&irregular, &thread, sizeof(thread));
	}

	int64_t shared_ns = interval_ns(&of_source);

	for (size_t at = 0; at < irregular.len; at += sizeof(uint32_t))
		track_table->threads[load_u32(irregular.data + at)].interval_ns = shared_ns;
	buffer_free(&irregular);
	return sample;
}

int intervals_settle(struct intervals *intervals, struct track_table *track_table)
{
	sorter_rewind(&intervals->samples);
	for (const struct event *sample = sorter_next(&intervals->samples); sample;)
		sample = settle_source(&intervals->samples, sample, track_table);
	return sorter_free(&intervals->samples);
}

void intervals_free(struct intervals *intervals)
{
	sorter_free(&intervals->samples);
}
