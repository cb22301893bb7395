#include "lib/base/map.h"
#include "tests/unit/support/test.h"

#define MAX_KEYS 512

static void a_map_holds_what_an_array_would(void **state)
{
	struct map map = { 0 };

	EACH_SEED(40)
	{
		uint64_t values[MAX_KEYS] = { 0 }, key_count = 1 + random_magnitude(9);
		uint64_t stride = random_bits() | 1;
		size_t count = 0;

		for (int step = 0; step < 3000; step++) {
			uint64_t i = random_below(key_count);

			assert_int_equal(map_get(&map, i * stride), values[i]);
			count -= values[i] != 0;
			values[i] = one_in(2) ? 0 : random_bits() | 1;
			count += values[i] != 0;
			if (values[i])
				map_set(&map, i * stride, values[i]);
			else
				map_remove(&map, i * stride);
			assert_int_equal(map.count, count);
		}
		/* The next round relies on this leaving it empty and usable. */
		map_free(&map);
	}
}

static void a_large_map_fills_to_three_quarters_and_keeps_its_keys(void **state)
{
	struct map map = { 0 };
	const uint64_t count = 49000;

	for (uint64_t key = 0; key < count; key++)
		map_set(&map, key, key + 1);
	assert_int_equal(map.capacity, 65536);
	for (uint64_t key = 0; key < count; key += 2)
		map_remove(&map, key);
	for (uint64_t key = 0; key < count; key++)
		assert_int_equal(map_get(&map, key), key % 2 ? key + 1 : 0);
	map_free(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_map_holds_what_an_array_would),
		TEST(a_large_map_fills_to_three_quarters_and_keeps_its_keys),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
