#include "lib/sourcemap/name_cache.h"
#include "tests/unit/support/test.h"

#define MAX_BYTES (16 * KiB)

static void a_full_cache_keeps_what_is_in_use(void **state)
{
	struct name_cache cache = { .max_bytes = MAX_BYTES };
	struct cached value;

	name_cache_set(&cache, 1, (struct cached){ 7, 8, STR("hot") });
	for (uint64_t key = 2; key < 10000; key++) {
		name_cache_set(&cache, key, (struct cached){ .text = STR("cold") });
		assert_true(name_cache_get(&cache, 1, &value));
		assert_true(cache.records.len <= MAX_BYTES);
	}
	assert_true(value.link == 7 && value.number == 8 && str_is(value.text, "hot"));
	assert_false(name_cache_get(&cache, 2, &value));
	assert_true(name_cache_get(&cache, 9999, &value));
	name_cache_free(&cache);
}

static void restoring_takes_the_latest_of_the_whole_records(void **state)
{
	struct name_cache saved = { .max_bytes = MAX_BYTES }, cache = saved;
	struct cached value;

	name_cache_set(&saved, 1, (struct cached){ .text = STR("old") });
	name_cache_set(&saved, 1, (struct cached){ .text = STR("new") });
	name_cache_set(&saved, 2, (struct cached){ .text = STR("cut") });
	name_cache_restore(&cache, (struct str){ saved.records.data, saved.records.len - 1 });
	assert_true(name_cache_get(&cache, 1, &value) && str_is(value.text, "new"));
	assert_false(name_cache_get(&cache, 2, &value));
	name_cache_free(&saved);
	name_cache_free(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_full_cache_keeps_what_is_in_use),
		TEST(restoring_takes_the_latest_of_the_whole_records),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
