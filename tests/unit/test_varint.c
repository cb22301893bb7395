#include "lib/base/bytes.h"
#include "tests/unit/support/test.h"

static void assert_round_trip(uint64_t value)
{
	char plain[VARINT_MAX_BYTES], fast[VARINT_MAX_BYTES];
	struct str bytes = str_between(plain, put_varint(plain, value));
	const char *at = plain;

	assert_text(str_between(fast, put_long_varint(fast, value)), bytes);
	assert_text(str_between(fast, put_short_varint(fast, value)), bytes);
	assert_int_equal(varint_bytes(value), bytes.len);
	assert_int_equal(take_varint(&at), value);
	assert_ptr_equal(at, str_end(bytes));
}

static void varints_are_protobufs(void **state)
{
	char bytes[VARINT_MAX_BYTES];

	assert_text(str_between(bytes, put_varint(bytes, 0)), STR("\0"));
	assert_text(str_between(bytes, put_varint(bytes, 300)), STR("\xac\x02"));
	assert_text(str_between(bytes, put_varint(bytes, UINT64_MAX)),
		    STR("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
}

static void all_writers_agree_and_read_back(void **state)
{
	for (unsigned bit = 0; bit < 64; bit++) {
		assert_round_trip(UINT64_C(1) << bit);
		assert_round_trip(UINT64_MAX >> bit);
	}
	assert_round_trip(0);
	EACH_SEED(20000)
	{
		assert_round_trip(random_magnitude(64));
	}
}

static void zigzag_keeps_small_numbers_small_and_reverses(void **state)
{
	assert_int_equal(zigzag(-1), 1);
	assert_int_equal(zigzag(1), 2);
	assert_int_equal(zigzag(INT64_MIN), UINT64_MAX);
	EACH_SEED(5000)
	{
		int64_t value = random_signed();

		assert_int_equal(unzigzag(zigzag(value)), value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(varints_are_protobufs),
		TEST(all_writers_agree_and_read_back),
		TEST(zigzag_keeps_small_numbers_small_and_reverses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
