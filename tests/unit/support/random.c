#include "tests/unit/support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/hash.h"

static uint64_t seed, drawn;
static bool in_round;

bool random_begin_round(unsigned round, unsigned count)
{
	const char *first = getenv("TRACED_TEST_SEED");

	seed = (first ? strtoull(first, NULL, 10) : 1) + round;
	drawn = 0;
	in_round = round < count;
	return in_round;
}

void random_report_unfinished_seed(void)
{
	if (in_round)
		fprintf(stderr, "repeat with TRACED_TEST_SEED=%" PRIu64 "\n", seed);
	in_round = false;
}

uint64_t random_bits(void)
{
	return hash_pair(drawn++, hash_pair(seed, 0));
}

uint64_t random_below(uint64_t limit)
{
	return limit ? random_bits() % limit : 0;
}

int64_t random_between(int64_t low, int64_t high)
{
	return low + (int64_t)random_below((uint64_t)(high - low) + 1);
}

uint64_t random_magnitude(unsigned max_bits)
{
	uint64_t bits = random_bits();

	return bits >> (63 - random_below(max_bits));
}

int64_t random_signed(void)
{
	int64_t value = (int64_t)random_magnitude(63);

	return one_in(2) ? value : ~value;
}

void random_shuffle(void *items, size_t count, size_t item_bytes)
{
	for (; count > 1; count--) {
		char *last = (char *)items + (count - 1) * item_bytes;
		char *other = (char *)items + random_below(count) * item_bytes;

		for (size_t i = 0; i < item_bytes; i++) {
			char byte = last[i];

			last[i] = other[i];
			other[i] = byte;
		}
	}
}

void random_append_letters(struct buffer *out, size_t len)
{
	char *at = buffer_room(out, len);
	uint64_t bits = 0;

	for (size_t i = 0; i < len; i++, bits >>= 4) {
		if (i % 16 == 0)
			bits = random_bits();
		at[i] = (char)('a' + (bits & 15));
	}
	out->len += len;
}
