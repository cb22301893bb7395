/* A radix sort from the most significant end, whose digits adapt to the range the keys span.
 * Distributing keeps arrival order, and a track mostly arrives in order, so insertion is tried
 * first at each level and usually finishes the job. */
#include "lib/timeline/keysort.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/bytes.h"

#define ALWAYS_INSERT_COUNT 24
#define MAX_DIGIT_BITS 11
/* Insertion gives up when it has moved keys this many places on average. */
#define MOVES_PER_KEY 6
#define SAMPLE_COUNT 16
#define MIN_SAMPLED_COUNT 1024
/* A narrower sample is of a few tracks, which the whole range tells apart at once. */
#define MIN_SAMPLED_WIDTH 256
/* A sample can mislead, so only the whole range limits how deep the sort goes. */
#define SAMPLED_LEVELS 2

static bool try_insertion(struct sort_key *keys, size_t count)
{
	ptrdiff_t allowance = ALWAYS_INSERT_COUNT * ALWAYS_INSERT_COUNT / 2;

	for (size_t i = 1; i < count; i++, allowance += MOVES_PER_KEY) {
		if (likely(!sort_key_before(&keys[i], &keys[i - 1])))
			continue;

		struct sort_key key = keys[i];
		size_t place = i;

		do
			keys[place] = keys[place - 1];
		while (--place && sort_key_before(&key, &keys[place - 1]));
		keys[place] = key;
		allowance -= (ptrdiff_t)(i - place);
		if (allowance < 0)
			return false;
	}
	return true;
}

static unsigned bit_length(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Values of one word. Those outside it get the first or the last digit. */
struct range {
	unsigned word;
	uint64_t low, high;
};

/* Of the first word, from `word` on, that is not the same in all keys. Keys that were all equal
 * would have been taken as sorted. */
static struct range whole_range(const struct sort_key *keys, size_t count, unsigned word)
{
	for (;; word++) {
		uint64_t low = keys[0].words[word], high = low;

		for (size_t i = 1; i < count; i++) {
			low = MIN(low, keys[i].words[word]);
			high = MAX(high, keys[i].words[word]);
		}
		if (low != high)
			return (struct range){ word, low, high };
	}
}

/* Where most keys lie, by a sample: the middle half, and its width again on each side. A few keys
 * far from the rest would otherwise leave all others with one digit. */
static struct range usual_range(const struct sort_key *keys, size_t count, unsigned word)
{
	uint64_t sample[SAMPLE_COUNT];

	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		sample[i] = keys[i * count / SAMPLE_COUNT].words[word];
	qsort(sample, SAMPLE_COUNT, sizeof(*sample), compare_u64);

	uint64_t low = sample[SAMPLE_COUNT / 4], high = sample[SAMPLE_COUNT - 1 - SAMPLE_COUNT / 4];

	if (high - low < MIN_SAMPLED_WIDTH)
		return whole_range(keys, count, word);
	return (struct range){ word, low - MIN(low, high - low), high + MIN(~high, high - low) };
}

ALWAYS_INLINE size_t digit_of(const struct sort_key *key, struct range range, unsigned shift)
{
	return (MIN(MAX(key->words[range.word], range.low), range.high) - range.low) >> shift;
}

static void distribute(struct sort_key *keys, struct sort_key *scratch, size_t count, unsigned word,
		       unsigned level)
{
	struct range range = level < SAMPLED_LEVELS && count >= MIN_SAMPLED_COUNT
				     ? usual_range(keys, count, word)
				     : whole_range(keys, count, word);
	unsigned digit_bits = MIN(bit_length(count), MAX_DIGIT_BITS),
		 range_bits = bit_length(range.high - range.low);
	unsigned shift = range_bits > digit_bits ? range_bits - digit_bits : 0;
	size_t buckets = ((range.high - range.low) >> shift) + 1;
	uint32_t ends[(1 << MAX_DIGIT_BITS) + 1];

	memset(ends, 0, (buckets + 1) * sizeof(*ends));
	for (size_t i = 0; i < count; i++)
		ends[digit_of(&keys[i], range, shift) + 1]++;
	for (size_t i = 1; i < buckets; i++)
		ends[i] += ends[i - 1];
	for (size_t i = 0; i < count; i++)
		scratch[ends[digit_of(&keys[i], range, shift)]++] = keys[i];
	memcpy(keys, scratch, count * sizeof(*keys));

	for (size_t i = 0, start = 0; i < buckets; start = ends[i++])
		if (ends[i] - start > 1 && !try_insertion(keys + start, ends[i] - start))
			distribute(keys + start, scratch, ends[i] - start, range.word, level + 1);
}

void keysort(struct sort_key *keys, struct sort_key *scratch, size_t count)
{
	if (!try_insertion(keys, count))
		distribute(keys, scratch, count, 0, 0);
}
