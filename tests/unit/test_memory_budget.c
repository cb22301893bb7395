#include "daemon/config/config.h"
#include "tests/unit/support/test.h"

#define DEFAULT_BYTES ((int64_t)(64 * MiB))

/* From the least that `memory` may be to the most, in steps of about 1%. */
#define EACH_SIZE(bytes)                                                               \
	for (int64_t bytes = CONFIG_MIN_MEMORY_BYTES; (bytes) <= 1024 * DEFAULT_BYTES; \
	     (bytes) += (bytes) / 101)

static void assert_adds_up(int64_t bytes)
{
	size_t sum = 0;

	for (enum memory_user user = 0; user < MEMORY_USER_COUNT; user++) {
		assert_in_range(memory_bytes_for(user, bytes), 256 * KiB, bytes);
		sum += memory_bytes_for(user, bytes);
	}
	assert_in_range(sum, bytes - MEMORY_USER_COUNT, bytes);
}

static void the_rows_add_up_to_memory(void **state)
{
	assert_adds_up(DEFAULT_BYTES);
	EACH_SIZE(bytes)
	{
		assert_adds_up(bytes);
	}
}

static void more_memory_shrinks_no_row(void **state)
{
	EACH_SIZE(bytes)
	{
		for (enum memory_user user = 0; user < MEMORY_USER_COUNT; user++)
			assert_true(memory_bytes_for(user, bytes + bytes / 101) >=
				    memory_bytes_for(user, bytes));
	}
}

static void an_eighth_is_set_aside(void **state)
{
	assert_int_equal(memory_reserved_bytes(DEFAULT_BYTES), 8 * MiB);
	EACH_SIZE(bytes)
	{
		assert_in_range(memory_reserved_bytes(bytes), bytes / 8 - 4, bytes / 8);
	}
}

static void the_documented_limits_hold(void **state)
{
	struct memory_shares shares = memory_shares_of(DEFAULT_BYTES),
			     small = memory_shares_of(32 * MiB);

	assert_int_equal(memory_max_event_bytes(DEFAULT_BYTES), 4 * MiB);
	assert_true(memory_max_connections(&shares) >= 10000);
	assert_true(memory_max_connections(&small) >= 2800);
	assert_int_equal(memory_for_one_event(&shares, 1490, 4 * MiB), 4 * MiB);
	assert_int_equal(memory_for_one_event(&shares, 10000, 4 * MiB), 512 * KiB);
	assert_int_equal(memory_for_reader_tables(&shares, 1490, 4 * MiB), 10 * MiB);
	assert_int_equal(memory_for_reader_tables(&shares, 10000, 4 * MiB), 2 * MiB);
	assert_int_equal(memory_for_unfinished_events(&shares, 100, 0), 9 * MiB);
	assert_int_equal(shares.symbols, 2 * MiB);
	assert_int_equal(shares.catalog, 3 * MiB);
}

static void connections_tables_and_unfinished_events_fit_the_senders_row(void **state)
{
	EACH_SIZE(bytes)
	{
		struct memory_shares shares = memory_shares_of(bytes);
		size_t most = memory_max_connections(&shares);

		for (size_t count = 0; count <= most; count += most / 20) {
			size_t tables = memory_for_reader_tables(
				&shares, count, (size_t)memory_max_event_bytes(bytes));

			assert_true(count * MEMORY_PER_CONNECTION_BYTES + tables +
					    memory_for_unfinished_events(&shares, count, tables) <=
				    shares.senders);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_rows_add_up_to_memory),
		TEST(more_memory_shrinks_no_row),
		TEST(an_eighth_is_set_aside),
		TEST(the_documented_limits_hold),
		TEST(connections_tables_and_unfinished_events_fit_the_senders_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
