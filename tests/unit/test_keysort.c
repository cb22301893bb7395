#include "lib/timeline/keysort.h"
#include "tests/unit/support/test.h"

static int compare(const void *a, const void *b)
{
	const uint64_t *left = a, *right = b;

	for (size_t i = 0; i < SORT_KEY_WORDS; i++)
		if (left[i] != right[i])
			return left[i] < right[i] ? -1 : 1;
	return 0;
}

/* The shapes that send a radix sort, or an insertion sort, down its different paths. */
static uint64_t word_of_shape(uint64_t shape, size_t i)
{
	const uint64_t words[] = {
		7,
		i,
		~i,
		i + random_below(20),
		random_below(3),
		random_bits(),
		random_magnitude(64),
		one_in(100) ? UINT64_MAX : i % 50,
		one_in(8) ? random_bits() : UINT64_MAX / 2 + random_below(5000),
	};

	return words[shape % COUNT_OF(words)];
}

static void keys_of_any_shape_sort_as_in_qsort(void **state)
{
	EACH_SEED(200)
	{
		size_t count = random_magnitude(13), bytes = count * sizeof(struct sort_key);
		struct sort_key *keys = must_alloc(bytes), *scratch = must_alloc(bytes);

		for (size_t word = 0; word < SORT_KEY_WORDS; word++) {
			uint64_t shape = random_bits();

			for (size_t i = 0; i < count; i++)
				keys[i].words[word] = word_of_shape(shape, i);
		}

		struct sort_key *expected = memcpy(must_alloc(bytes), keys, bytes);

		qsort(expected, count, sizeof(*expected), compare);
		keysort(keys, scratch, count);
		assert_true(memcmp(keys, expected, bytes) == 0);
		free(keys);
		free(scratch);
		free(expected);
	}
}

static void signed_numbers_keep_their_order_as_words(void **state)
{
	EACH_SEED(2000)
	{
		int64_t a = random_signed(), b = random_signed();

		assert_int_equal(sort_word(a) < sort_word(b), a < b);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(keys_of_any_shape_sort_as_in_qsort),
		TEST(signed_numbers_keep_their_order_as_words),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
