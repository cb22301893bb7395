#include "lib/base/units.h"
#include "tests/unit/support/test.h"

#define REFUSED (-1)

struct example {
	const char *text;
	int64_t value;
};

static void assert_parses(bool (*parse)(struct str, int64_t *), const struct example *examples)
{
	for (; examples->text; examples++) {
		int64_t value;

		if (!parse(str_of(examples->text), &value))
			value = REFUSED;
		check(value == examples->value, "\"%s\" gives %" PRId64, examples->text, value);
	}
}

static void durations_are_read_as_people_write_them(void **state)
{
	static const struct example examples[] = {
		{ "0", 0 },
		{ "1ns", 1 },
		{ "50us", 50000 },
		{ "50µs", 50000 },
		{ "250ms", 250000000 },
		{ "1.5 s", 1500000000 },
		{ "0.000000001s", 1 },
		{ "1h30m", 5400000000000 },
		{ "1h 30 min", 5400000000000 },
		{ "7 days", 604800000000000 },
		{ "1W", 604800000000000 },
		{ 0 },
	};

	assert_parses(parse_duration, examples);
}

static void unclear_or_overflowing_durations_are_refused(void **state)
{
	static const struct example examples[] = {
		{ "", REFUSED },
		{ "60", REFUSED },
		{ "s", REFUSED },
		{ "-1s", REFUSED },
		{ "1h30", REFUSED },
		{ "1.2.3s", REFUSED },
		{ "1 fortnight", REFUSED },
		{ "1MiB", REFUSED },
		{ "99999999 days", REFUSED },
		{ "99999999999999999999ns", REFUSED },
		{ 0 },
	};

	assert_parses(parse_duration, examples);
}

static void sizes_count_in_thousands_only_when_they_say_so(void **state)
{
	static const struct example examples[] = {
		{ "64MiB", 67108864 },
		{ "64M", 67108864 },
		{ "64 MB", 64000000 },
		{ "1.5g", 1610612736 },
		{ "2kb", 2000 },
		{ "10 bytes", 10 },
		{ "0", 0 },
		{ "64", REFUSED },
		{ "5s", REFUSED },
		{ "9999999TiB", REFUSED },
		{ 0 },
	};

	assert_parses(parse_size, examples);
}

static void only_a_small_m_is_both_a_size_and_a_duration(void **state)
{
	struct size_or_duration capital = parse_size_or_duration(STR("1M")),
				small = parse_size_or_duration(STR("1m"));

	assert_true(capital.bytes == MiB && !capital.ns);
	assert_true(small.bytes == MiB && small.ns == NS_PER_MINUTE);
}

static void quantities_are_shown_to_three_digits(void **state)
{
	assert_string_equal(format_duration(0).text, "0 ns");
	assert_string_equal(format_duration(1234567).text, "1.23 ms");
	assert_string_equal(format_duration(-90 * NS_PER_SECOND).text, "-1.5 min");
	assert_string_equal(format_size(1023).text, "1023 B");
	assert_string_equal(format_size(4 * MiB).text, "4 MiB");
	assert_string_equal(format_count(999).text, "999");
	assert_string_equal(format_count(1000).text, "1,000");
	assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void what_is_shown_reads_back_within_its_rounding(void **state)
{
	EACH_SEED(5000)
	{
		int64_t value = (int64_t)random_magnitude(61), ns, bytes;

		assert_true(parse_duration(str_of(format_duration(value).text), &ns));
		assert_true(parse_size(str_of(format_size(value).text), &bytes));
		assert_in_range(ns, value - value / 190, value + value / 190);
		assert_in_range(bytes, value - value / 190 - (value > 0), value + value / 190);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(durations_are_read_as_people_write_them),
		TEST(unclear_or_overflowing_durations_are_refused),
		TEST(sizes_count_in_thousands_only_when_they_say_so),
		TEST(only_a_small_m_is_both_a_size_and_a_duration),
		TEST(quantities_are_shown_to_three_digits),
		TEST(what_is_shown_reads_back_within_its_rounding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
