/* A radix sort from the most significant end, whose digits adapt to the range the keys span.
 * Distributing keeps arrival order, and a track mostly arrives in order, so insertion is tried
 * first at each level and usually finishes the job. */
#include "lib/timeline/keysort.h"

#include <string.h>

#define ALWAYS_INSERT_COUNT 24
#define MAX_DIGIT_BITS 11
/* Insertion gives up when it has moved keys this many places on average. */
#define MOVES_PER_KEY 6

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

static void distribute(struct sort_key *keys, struct sort_key *scratch, size_t count, unsigned word)
{
	uint64_t low, high;

	/* Keys that were all equal would have been taken as sorted. */
	for (;; word++) {
		low = high = keys[0].words[word];
		for (size_t i = 1; i < count; i++) {
			low = MIN(low, keys[i].words[word]);
			high = MAX(high, keys[i].words[word]);
		}
		if (low != high)
			break;
	}

	unsigned digit_bits = MIN(bit_length(count), MAX_DIGIT_BITS),
		 range_bits = bit_length(high - low);
	unsigned shift = range_bits > digit_bits ? range_bits - digit_bits : 0;
	size_t buckets = ((high - low) >> shift) + 1;
	uint32_t ends[(1 << MAX_DIGIT_BITS) + 1];

	memset(ends, 0, (buckets + 1) * sizeof(*ends));
	for (size_t i = 0; i < count; i++)
		ends[((keys[i].words[word] - low) >> shift) + 1]++;
	for (size_t i = 1; i < buckets; i++)
		ends[i] += ends[i - 1];
	for (size_t i = 0; i < count; i++)
		scratch[ends[(keys[i].words[word] - low) >> shift]++] = keys[i];
	memcpy(keys, scratch, count * sizeof(*keys));

	for (size_t i = 0, start = 0; i < buckets; start = ends[i++])
		if (ends[i] - start > 1 && !try_insertion(keys + start, ends[i] - start))
			distribute(keys + start, scratch, ends[i] - start, word);
}

void keysort(struct sort_key *keys, struct sort_key *scratch, size_t count)
{
	if (!try_insertion(keys, count))
		distribute(keys, scratch, count, 0);
}
