#include "lib/base/hash.h"
#include "lib/base/packed_map.h"
#include "tests/unit/support/test.h"

static uint64_t key_of(uint64_t number)
{
	return hash_pair(number, 1);
}

static void it_fills_four_fifths_and_then_still_changes_its_keys(void **state)
{
	struct packed_map map = { .max_bytes = 800000 };
	uint64_t count = 0;

	while (packed_map_set(&map, key_of(count), count % 7 + 1))
		count++;
	assert_int_equal(count, 80000);
	assert_int_equal(packed_map_get(&map, key_of(count)), 0);
	for (uint64_t i = 0; i < count; i++) {
		assert_int_equal(packed_map_get(&map, key_of(i)), i % 7 + 1);
		assert_true(packed_map_set(&map, key_of(i), UINT64_MAX));
		assert_int_equal(packed_map_get(&map, key_of(i)), UINT64_MAX);
	}
	packed_map_free(&map);
}

static void a_value_too_many_leaves_its_key_missing(void **state)
{
	struct packed_map map = { .max_bytes = MiB };

	for (uint64_t i = 0; i < PACKED_MAP_MAX_VALUES; i++)
		assert_true(packed_map_set(&map, key_of(i), i + 1));
	assert_false(packed_map_set(&map, key_of(0), 1000));
	assert_int_equal(packed_map_get(&map, key_of(0)), 0);
	assert_int_equal(packed_map_get(&map, key_of(254)), 255);
	packed_map_free(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(it_fills_four_fifths_and_then_still_changes_its_keys),
		TEST(a_value_too_many_leaves_its_key_missing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
