#include "lib/report/proportions.h"

#include <math.h>

/* The square of four standard errors, as for the means. */
#define MIN_G 16
/* A single stall or outage hits several calls, so fewer than this are not told from one. */
#define MIN_HITS 5
#define MIN_RATE_RATIO 1.1
/* The tails of two runs of one program differ by more than their means. */
#define MIN_P99_RATIO 1.2
/* With fewer calls, the p99 is the worst. */
#define MIN_COUNT_FOR_P99 100

static double log_likelihood(struct proportion p)
{
	double misses = p.count - p.hits;

	return (p.hits > 0 ? p.hits * log(p.hits / p.count) : 0) +
	       (misses > 0 ? misses * log(misses / p.count) : 0);
}

/* A G-test. A z-test would take one hit in a small series for a change. */
bool proportion_exceeds(struct proportion high, struct proportion low)
{
	struct proportion both = { high.hits + low.hits, high.count + low.count };

	return high.hits >= MIN_HITS &&
	       high.hits * low.count >= MIN_RATE_RATIO * low.hits * high.count &&
	       2 * (log_likelihood(high) + log_likelihood(low) - log_likelihood(both)) >= MIN_G;
}

static struct proportion errors_of(struct series series)
{
	return (struct proportion){ (double)series.span->errors, (double)series.span->count };
}

bool error_rates_differ(struct series a, struct series b)
{
	return proportion_exceeds(errors_of(a), errors_of(b)) ||
	       proportion_exceeds(errors_of(b), errors_of(a));
}

static struct proportion at_least(struct series series, double ns)
{
	return (struct proportion){ (double)durations_count_from(&series.stats->durations,
								 series.span->series, ns),
				    (double)series.span->count };
}

/* If the p99 has moved, more calls on one side reach a length between the two. Which length shows
 * that best depends on the tail's shape, so both ends and the middle are tried. */
bool p99s_differ(struct series a, struct series b)
{
	struct series high = a.span->p99_ns > b.span->p99_ns ? a : b,
		      low = a.span->p99_ns > b.span->p99_ns ? b : a;
	double least_ns = MIN_P99_RATIO * (double)low.span->p99_ns,
	       most_ns = (double)high.span->p99_ns;
	const double lengths_ns[] = { least_ns, sqrt(least_ns * most_ns), most_ns };

	if (MIN(a.span->count, b.span->count) < MIN_COUNT_FOR_P99 || most_ns <= least_ns)
		return false;
	for (size_t i = 0; i < COUNT_OF(lengths_ns); i++)
		if (proportion_exceeds(at_least(high, lengths_ns[i]), at_least(low, lengths_ns[i])))
			return true;
	return false;
}
