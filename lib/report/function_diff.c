#include "lib/report/function_diff.h"

#include <math.h>

#include "lib/base/alloc.h"

/* Fewer counts may have a common factor by chance. */
#define MIN_COUNTS_FOR_PERIOD 8
/* With fewer functions, the median one may itself have changed. */
#define MIN_FUNCTIONS_FOR_DISPERSION 8
/* Chance alone can make sample counts scatter up to this many times more than expected. */
#define MAX_CHANCE_DISPERSION 5
/* The median of the square of a standard normal variable. */
#define MEDIAN_SQUARED_ERROR 0.455
/* The smallest of fewer samples says little about the distance between them. */
#define MIN_SAMPLES_FOR_INTERVAL 8
/* The default of `node --heap-prof`, and of Go. */
#define USUAL_INTERVAL_BYTES (512 * 1024.0)
/* Bytes that come and go at random pass this many steps without a fall once in 120 times. */
#define MIN_STEADY_STEPS 4

enum {
	BEFORE,
	AFTER
};

struct pair {
	struct change change;
	uint32_t holds, falls; /* of the live heap, within both recordings */
	double first_after;
	bool rose_lately;
};

struct comparison {
	enum measure measure;
	enum sample_type types[2];
	const struct function_table *tables[2];
	struct map index_of_key;
	struct pair *pairs;
	size_t count, capacity;
};

#define EACH_PAIR(pair, comparison)                      \
	for (struct pair * (pair) = (comparison)->pairs; \
	     (pair) < (comparison)->pairs + (comparison)->count; (pair)++)

static struct pair *pair_of(struct comparison *comparison, struct change change)
{
	/* Lines move between builds, so the line is part of the key only for an unnamed
	 * function. */
	uint64_t key =
		hash_str(change.name, hash_str(change.file, change.name.len ? 0 : change.line));
	size_t index = map_get(&comparison->index_of_key, key);

	if (!index) {
		index = ++comparison->count;
		ARRAY_RESERVE(comparison->pairs, comparison->capacity, index);
		comparison->pairs[index - 1].change = change;
		map_set(&comparison->index_of_key, key, index);
	}
	return &comparison->pairs[index - 1];
}

static bool has_files(const struct function_table *table, const struct catalog *catalog)
{
	for (size_t i = 0; i < table->count; i++)
		if (catalog_frame(catalog, table->functions[i].frame).file)
			return true;
	return false;
}

static void add_functions(struct comparison *comparison, const struct catalog *catalog, int side,
			  bool by_file)
{
	const struct function_table *table = comparison->tables[side];
	double whole = comparison->measure == MEASURE_BYTES ? NS_PER_WEIGHT : (double)table->amount;

	for (size_t i = 0; i < table->count; i++) {
		const struct function_stats *function = &table->functions[i];
		int64_t amount = comparison->types[side] >= SAMPLES_OF_BYTES ? function->charged
									     : function->self;

		if (!amount)
			continue;

		struct frame frame = catalog_frame(catalog, function->frame);
		struct change key = { .kind = CHANGE_OF_FUNCTION,
				      .measure = comparison->measure,
				      .name = frame.name || by_file
						      ? catalog_text(catalog, frame.name)
						      : STR(UNNAMED_FUNCTION),
				      .file = STR("") };

		/* Compare base names, since builds are in different directories. */
		if (by_file) {
			key.file = str_last_part(catalog_text(catalog, frame.file));
			key.line = frame.line;
		}

		struct pair *pair = pair_of(comparison, key);
		struct change *change = &pair->change;

		*(side == AFTER ? &change->after : &change->before) += (double)amount / whole;
		*(side == AFTER ? &change->count_after : &change->count_before) +=
			comparison->types[side] == SAMPLES_OF_COUNT
				? (uint64_t)function->self / NS_PER_WEIGHT
				: MAX(function->self_samples, 1);
		pair->holds += function->trend.holds;
		pair->falls += function->trend.falls;
		if (side == AFTER) {
			pair->first_after += (double)function->trend.first / whole;
			pair->rose_lately |= function->trend.rose_lately;
			change->rose_last |= function->trend.rose_last;
		}
	}
}

/* No profile states how many bytes one sample stands for, but no stack has fewer. */
static double interval_bytes(const struct comparison *comparison)
{
	const struct function_table *before = comparison->tables[BEFORE],
				    *after = comparison->tables[AFTER];
	double least = (double)(before->least && after->least ? MIN(before->least, after->least)
							      : MAX(before->least, after->least)) /
		       NS_PER_WEIGHT;

	return before->samples + after->samples < MIN_SAMPLES_FOR_INTERVAL
		       ? fmin(least, USUAL_INTERVAL_BYTES)
		       : least;
}

/* Estimates the number of samples. Counts with a common factor are samples times a period, as
 * written by perf and by our own writer. */
static double observations(const struct comparison *comparison, int side)
{
	const struct function_table *table = comparison->tables[side];
	int64_t grain = table->samples >= MIN_COUNTS_FOR_PERIOD ? table->grain : 0;

	if (comparison->types[side] == SAMPLES_OF_TIME)
		return fmax((double)table->ticks, 1);
	return fmax((double)table->amount / (comparison->types[side] == SAMPLES_OF_COUNT
						     ? (double)MAX(grain, NS_PER_WEIGHT)
						     : interval_bytes(comparison) * NS_PER_WEIGHT),
		    1);
}

static int by_value(const void *a, const void *b)
{
	return ASCENDING(*(const double *)a, *(const double *)b);
}

static double median_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[count / 2];
}

static double share_variance(const struct comparison *comparison, const struct change *change)
{
	double counts[] = { observations(comparison, BEFORE), observations(comparison, AFTER) };
	double share = (change->before * counts[BEFORE] + change->after * counts[AFTER]) /
		       (counts[BEFORE] + counts[AFTER]);

	return share * (1 - share) * (1 / counts[BEFORE] + 1 / counts[AFTER]);
}

/* Counts may be microseconds or cycles, thousands per sample, and then scatter far more than sample
 * counts would. Most functions do not change, so the median function gives the factor. A function
 * that grows lowers the shares of all others, so that ratio is corrected for first. */
static double dispersion_of(const struct comparison *comparison)
{
	double *values = must_alloc(comparison->count * sizeof(*values)), dispersion = 1;
	size_t count = 0;

	EACH_PAIR(pair, comparison)
	if (pair->change.before > 0 && pair->change.after > 0)
		values[count++] = pair->change.after / pair->change.before;
	if (count >= MIN_FUNCTIONS_FOR_DISPERSION) {
		double ratio = median_of(values, count);

		count = 0;
		EACH_PAIR(pair, comparison)
		{
			double was = pair->change.before, is = pair->change.after;

			if (was > 0 && is > 0)
				values[count++] = pow(is - ratio * was, 2) /
						  share_variance(comparison, &pair->change);
		}
		dispersion = median_of(values, count) / MEDIAN_SQUARED_ERROR;
	}
	free(values);
	/* The median of a few values can be far too low. */
	return dispersion > MAX_CHANCE_DISPERSION
		       ? dispersion * (1 + 4.0 * MIN_FUNCTIONS_FOR_DISPERSION / (double)count)
		       : 1;
}

static bool exceeds_noise(double difference, double variance)
{
	return difference * difference >= MIN_STANDARD_ERRORS * MIN_STANDARD_ERRORS * variance;
}

static void compare_shares(struct buffer *changes, const struct comparison *comparison)
{
	double dispersion = comparison->types[BEFORE] == SAMPLES_OF_COUNT ||
					    comparison->types[AFTER] == SAMPLES_OF_COUNT
				    ? dispersion_of(comparison)
				    : 1;

	EACH_PAIR(pair, comparison)
	{
		struct change *change = &pair->change;

		change->weight = fabs(change->after - change->before);
		if (change->weight >= MIN_WEIGHT && change->weight >= MIN_CHANGE * change->before &&
		    exceeds_noise(change->weight, dispersion * share_variance(comparison, change)))
			buffer_append(changes, change, sizeof(*change));
	}
}

/* The number of samples in so many bytes is a Poisson variable. If they are never seen to go, both
 * sides have the same old ones, and only the new ones are chance. */
static bool bytes_differ(const struct pair *pair, double was, double is, double interval)
{
	if (is > was && pair->holds >= MIN_STEADY_STEPS && !pair->falls)
		return exceeds_noise(is - was, interval * (is - was));
	return is != was && fabs(is - was) >= MIN_CHANGE * was &&
	       exceeds_noise(is - was, interval * (is + was));
}

static void compare_bytes(struct buffer *changes, const struct comparison *comparison)
{
	double interval = interval_bytes(comparison),
	       whole = (double)MAX(comparison->tables[BEFORE]->amount,
				   comparison->tables[AFTER]->amount) /
		       NS_PER_WEIGHT;

	EACH_PAIR(pair, comparison)
	{
		struct change *change = &pair->change;

		/* The step from one recording to the other. */
		if (pair->first_after < change->before)
			pair->falls++;
		else
			pair->holds++;
		change->weight = fabs(change->after - change->before) / whole;
		change->is_growing = change->after > fmax(change->before, pair->first_after) &&
				     pair->rose_lately &&
				     (!pair->falls || bytes_differ(pair, pair->first_after,
								   change->after, interval));
		if ((change->weight >= MIN_WEIGHT || change->is_growing) &&
		    bytes_differ(pair, change->before, change->after, interval))
			buffer_append(changes, change, sizeof(*change));
	}
}

static bool has(const struct stats *stats, enum sample_type type)
{
	return stats->tables[type].count ||
	       (type == SAMPLES_OF_LIVE_HEAP && stats->tables[type].samples);
}

/* Some formats turn times into counts, and a live heap into plain bytes. So a type that only one
 * side has is compared with that other form. Returns SAMPLE_TYPE_COUNT if `after` has neither. */
static enum sample_type counterpart_of(enum sample_type type, const struct stats *before,
				       const struct stats *after)
{
	static const enum sample_type other_forms[SAMPLE_TYPE_COUNT] = {
		[SAMPLES_OF_TIME] = SAMPLES_OF_COUNT,
		[SAMPLES_OF_COUNT] = SAMPLES_OF_TIME,
		[SAMPLES_OF_BYTES] = SAMPLES_OF_LIVE_HEAP,
		[SAMPLES_OF_LIVE_HEAP] = SAMPLES_OF_BYTES,
		[SAMPLES_OF_ALLOCATIONS] = SAMPLES_OF_ALLOCATIONS,
	};
	enum sample_type other = other_forms[type];

	if (!has(before, type))
		return SAMPLE_TYPE_COUNT;
	if (has(after, type))
		return type;
	return has(after, other) && !has(before, other) ? other : SAMPLE_TYPE_COUNT;
}

bool functions_are_comparable(const struct stats *before, const struct stats *after)
{
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++)
		if (counterpart_of(type, before, after) != SAMPLE_TYPE_COUNT)
			return true;
	return false;
}

static enum measure measure_of(enum sample_type type, const struct stats *before)
{
	if (type == SAMPLES_OF_ALLOCATIONS)
		return MEASURE_ALLOCATED_SHARE;
	if (type >= SAMPLES_OF_BYTES)
		return MEASURE_BYTES;
	return type == stats_main_type(before) ? MEASURE_SHARE : MEASURE_COUNT_SHARE;
}

void diff_functions(struct buffer *changes, struct recording before, struct recording after)
{
	for (enum sample_type type = 0; type < SAMPLE_TYPE_COUNT; type++) {
		enum sample_type other = counterpart_of(type, before.stats, after.stats);

		if (other == SAMPLE_TYPE_COUNT)
			continue;

		struct comparison comparison = { .measure = measure_of(type, before.stats),
						 .types = { type, other },
						 .tables = { &before.stats->tables[type],
							     &after.stats->tables[other] } };
		bool by_file = has_files(comparison.tables[BEFORE], before.catalog) &&
			       has_files(comparison.tables[AFTER], after.catalog);

		add_functions(&comparison, before.catalog, BEFORE, by_file);
		add_functions(&comparison, after.catalog, AFTER, by_file);
		if (comparison.count)
			(comparison.measure == MEASURE_BYTES ? compare_bytes : compare_shares)(
				changes, &comparison);
		map_free(&comparison.index_of_key);
		free(comparison.pairs);
	}
}
