#include "daemon/intake/source_offsets.h"
#include "lib/spool/block.h"
#include "tests/unit/support/test.h"

#define KEYS 40

static size_t written_count(struct source_offsets *offsets, bool all)
{
	struct buffer encoded = { 0 };
	size_t count = 0;

	source_offsets_write(offsets, &encoded, all);
	for (struct str rest = buffer_str(&encoded), key, value;
	     metadata_take(&rest, &key, &value);)
		count++;
	buffer_free(&encoded);
	return count;
}

static void a_block_gets_only_the_changes_and_a_checkpoint_all(void **state)
{
	struct source_offsets offsets = { 0 };

	source_offsets_set(&offsets, 1, STR("a"));
	source_offsets_set(&offsets, 2, STR("b"));
	source_offsets_set(&offsets, 2, STR("c"));
	assert_int_equal(written_count(&offsets, false), 2);
	source_offsets_set(&offsets, 1, STR("a"));
	source_offsets_set(&offsets, 3, STR(""));
	assert_int_equal(written_count(&offsets, false), 0);
	assert_int_equal(written_count(&offsets, true), 2);
	source_offsets_free(&offsets);
}

static void a_removal_is_written_once_and_then_takes_no_memory(void **state)
{
	struct source_offsets offsets = { 0 };

	source_offsets_set(&offsets, 1, STR("a"));
	written_count(&offsets, false);
	source_offsets_set(&offsets, 1, STR(""));
	assert_int_equal(written_count(&offsets, false), 1);
	assert_int_equal(written_count(&offsets, true), 0);
	assert_int_equal(offsets.count, 0);
	source_offsets_free(&offsets);
}

/* The first two are 0 and the largest. */
static uint64_t key_at(size_t index)
{
	return 0 - (uint64_t)index;
}

static void a_reader_of_the_last_checkpoint_and_later_blocks_has_every_offset(void **state)
{
	static const char *const values[] = { "", "", "1", "22", "a longer one" };

	EACH_SEED(20)
	{
		struct source_offsets writer = { 0 }, reader = { 0 };
		struct str expected[KEYS];

		for (size_t i = 0; i < KEYS; i++)
			expected[i] = STR("");
		for (int block = 0; block < 50; block++) {
			struct buffer encoded = { 0 };
			bool is_checkpoint = one_in(10);

			for (int64_t changes = random_between(0, 20); changes--;) {
				size_t i = (size_t)random_between(0, KEYS - 1);

				expected[i] =
					str_of(values[random_between(0, COUNT_OF(values) - 1)]);
				source_offsets_set(&writer, key_at(i), expected[i]);
			}
			if (is_checkpoint) {
				source_offsets_free(&reader);
				reader = (struct source_offsets){ 0 };
			}
			source_offsets_write(&writer, &encoded, is_checkpoint);
			source_offsets_read(&reader, buffer_str(&encoded));
			for (size_t i = 0; i < KEYS; i++) {
				assert_text(source_offsets_get(&writer, key_at(i)), expected[i]);
				assert_text(source_offsets_get(&reader, key_at(i)), expected[i]);
			}
			buffer_free(&encoded);
		}
		source_offsets_free(&writer);
		source_offsets_free(&reader);
	}
}

static void the_arrival_times_after_them_are_no_offset(void **state)
{
	struct source_offsets offsets = { 0 };
	struct buffer encoded = { 0 };
	uint64_t key = 7;

	metadata_append(&encoded, STR_OF_VALUE(key), STR("a"));
	metadata_append(&encoded, STR(BLOCK_ARRIVALS_KEY), STR("times"));
	source_offsets_read(&offsets, buffer_str(&encoded));
	assert_text(source_offsets_get(&offsets, key), STR("a"));
	assert_int_equal(offsets.count, 1);
	buffer_free(&encoded);
	source_offsets_free(&offsets);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_block_gets_only_the_changes_and_a_checkpoint_all),
		TEST(a_removal_is_written_once_and_then_takes_no_memory),
		TEST(a_reader_of_the_last_checkpoint_and_later_blocks_has_every_offset),
		TEST(the_arrival_times_after_them_are_no_offset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
