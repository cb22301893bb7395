/* Against the C library and 128-bit arithmetic. */
#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "lib/base/decimal.h"
#include "lib/json/quote.h"
#include "tests/unit/support/feed.h"
#include "tests/unit/support/test.h"

static void assert_written_as_by_printf(uint64_t value)
{
	char text[DECIMAL_MAX_BYTES], expected[64];
	int len = sprintf(expected, "%" PRIu64, value);

	assert_text(str_between(text, put_unsigned(text, value)), ((struct str){ expected, len }));

	len = sprintf(expected, "%" PRIu64 ".%03" PRIu64, value / 1000, value % 1000);
	while (expected[len - 1] == '0')
		len--;
	len -= expected[len - 1] == '.';
	assert_text(str_between(text, put_thousandths(text, value)),
		    ((struct str){ expected, len }));
}

static void numbers_are_written_as_printf_writes_them(void **state)
{
	uint64_t power = 1;

	for (int digits = 0; digits < 20; digits++, power *= 10) {
		assert_written_as_by_printf(power - 1);
		assert_written_as_by_printf(power);
	}
	assert_written_as_by_printf(UINT64_MAX);
	/* Every group of four digits, in both halves of a word. */
	for (uint64_t group = 0; group < 10000; group++)
		assert_written_as_by_printf(group * 10001);
	EACH_SEED(20000)
	{
		assert_written_as_by_printf(random_magnitude(64));
	}
}

static void digits_are_taken_up_to_any_other_byte(void **state)
{
	EACH_SEED(20000)
	{
		uint64_t expected = random_magnitude(63), value;
		char text[32] = "7777777777777777777777777777777";
		int len = sprintf(text, "%" PRIu64, expected);

		do
			text[len] = (char)random_bits();
		while (text[len] >= '0' && text[len] <= '9');
		assert_ptr_equal(decimal_take_digits(text, &value), text + len);
		assert_int_equal(value, expected);
	}
}

static void assert_read_as_by_strtoll(const char *text)
{
	int64_t value;

	errno = 0;

	int64_t expected = strtoll(text, NULL, 10);
	bool fits = !errno;

	check(decimal_to_integer(str_of(text), &value) == fits && (!fits || value == expected),
	      "%s", text);
}

static void integers_are_read_as_strtoll_reads_them(void **state)
{
	assert_read_as_by_strtoll("9223372036854775807");
	assert_read_as_by_strtoll("9223372036854775808");
	assert_read_as_by_strtoll("-9223372036854775808");
	assert_read_as_by_strtoll("-9223372036854775809");
	EACH_SEED(10000)
	{
		char text[32];

		sprintf(text, one_in(2) ? "%" PRId64 : "%" PRId64 "7", random_signed());
		assert_read_as_by_strtoll(text);
	}
}

/* ±digits × 10^power, spelled with its point anywhere. */
struct sample {
	bool negative;
	uint64_t digits;
	int power;
	char text[64];
};

static struct sample random_sample(int max_exponent)
{
	struct sample sample = { .negative = one_in(3) };
	int exponent = one_in(2) ? 0 : (int)random_between(-max_exponent, max_exponent);
	char digits[32], *at = sample.text;

	sample.digits = random_magnitude(64);

	int len = sprintf(digits, "%0*" PRIu64, (int)random_below(8), sample.digits);
	int decimals = (int)random_below(len);

	sample.power = exponent - decimals;
	at += sprintf(at, "%s%.*s", sample.negative ? "-" : "", len - decimals, digits);
	if (decimals)
		at += sprintf(at, ".%s", digits + len - decimals);
	if (exponent)
		sprintf(at, one_in(2) ? "e%d" : "E%+d", exponent);
	return sample;
}

static void fixed_point_is_exact_to_nine_decimals(void **state)
{
	const __int128 limit = (__int128)DECIMAL_FRACTION_ONE << 62;
	unsigned refused = 0;

	EACH_SEED(30000)
	{
		struct sample sample = random_sample(20);
		int scale = (int)random_below(4), power = sample.power + scale + 9;
		__int128 expected = sample.digits;
		struct fixed_point number;

		for (; power > 0 && expected < limit; power--)
			expected *= 10;
		for (; power < 0; power++)
			expected /= 10;
		check(decimal_to_fixed_point(str_of(sample.text), scale, &number) ==
			      (expected < limit),
		      "%s", sample.text);
		refused += expected >= limit;
		check(expected >= limit ||
			      (number.fraction < DECIMAL_FRACTION_ONE &&
			       (__int128)number.whole * DECIMAL_FRACTION_ONE + number.fraction ==
				       (sample.negative ? -expected : expected)),
		      "%s", sample.text);
	}
	assert_in_range(refused, 1000, 15000);
}

static void halves_round_up(void **state)
{
	static const struct {
		const char *text;
		int64_t rounded;
	} cases[] = { { "0.499999999", 0 },    { "0.5", 1 },
		      { "-0.5", 0 },           { "-0.500000001", -1 },
		      { "0e999999999999", 0 }, { "1e-999999999999", 0 } };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct fixed_point number;

		assert_true(decimal_to_fixed_point(str_of(cases[i].text), 0, &number));
		assert_int_equal(fixed_point_round(number), cases[i].rounded);
	}
}

static void doubles_have_the_bits_that_strtod_gives(void **state)
{
	double value;

	EACH_SEED(30000)
	{
		struct sample sample = random_sample(330);
		double expected = strtod(sample.text, NULL);

		check(decimal_to_double(str_of(sample.text), &value) &&
			      load_u64(&value) == load_u64(&expected),
		      "%s", sample.text);
	}
	assert_true(decimal_to_double(STR("NaN"), &value) && isnan(value));
	assert_true(decimal_to_double(STR("-Infinity"), &value) && value == -INFINITY);
}

static char *put_random_digits(char *at, uint64_t count)
{
	/* Runs of these two are where rounding turns. */
	char usual = one_in(2) ? '0' : '9';

	for (bool in_runs = one_in(2); count; count--)
		*at++ = in_runs && !one_in(5) ? usual : (char)('0' + random_below(10));
	*at = '\0';
	return at;
}

/* A JSON number with no sign or exponent. */
static void spell_plainly(char *at, unsigned max_whole_bits, unsigned max_decimals)
{
	uint64_t decimals = random_below(max_decimals + 1);

	at += sprintf(at, "%" PRIu64 "%s", random_magnitude(max_whole_bits), decimals ? "." : "");
	put_random_digits(at, decimals);
}

/* Up to 19 bytes take a path of their own. */
static void short_doubles_have_the_bits_that_strtod_gives(void **state)
{
	EACH_SEED(50000)
	{
		char spelling[48] = "-", *text = spelling + one_in(2);
		double value, expected;

		spell_plainly(spelling + 1, 64, 20);
		expected = strtod(text, NULL);
		check(decimal_to_double(str_of(text), &value) &&
			      load_u64(&value) == load_u64(&expected),
		      "%s", text);
	}
}

static void doubles_are_written_with_the_fewest_digits_that_printf_needs(void **state)
{
	struct buffer written = { 0 };

	EACH_SEED(30000)
	{
		double divisor = one_in(2) ? pow(10, (double)random_below(21))
					   : pow(2, (double)random_below(68));
		double value = (double)random_magnitude(53) / (one_in(2) ? divisor : -divisor);
		char expected[32];

		if (value == floor(value))
			continue;
		for (int digits = 15; digits <= 17; digits++) {
			sprintf(expected, "%.*g", digits, value);
			if (strtod(expected, NULL) == value)
				break;
		}
		written.len = 0;
		json_append_double(&written, value);
		check(str_is(buffer_str(&written), expected), "%s", expected);
	}
	buffer_free(&written);
}

static __int128 billionths_of_ns(const char *us)
{
	struct fixed_point ns;

	assert_true(decimal_to_fixed_point(str_of(us), 3, &ns));
	return (__int128)ns.whole * DECIMAL_FRACTION_ONE + ns.fraction;
}

static int64_t rounded_ns(__int128 billionths)
{
	return (int64_t)((billionths + DECIMAL_FRACTION_ONE / 2) / DECIMAL_FRACTION_ONE);
}

/* The reader of trace events has its own path for plain times. A double is too coarse to judge. */
static void an_event_has_the_times_that_fixed_point_gives(void **state)
{
	EACH_SEED(3000)
	{
		char ts[48], dur[48], line[160];

		spell_plainly(ts, 50, 15);
		spell_plainly(dur, 30, 15);
		sprintf(line, "{\"ph\":\"X\",\"name\":\"a\",\"ts\":%s,\"dur\":%s}\n", ts, dur);

		struct feed *feed = feed_of(str_of(line));
		struct str events = buffer_str(&feed->event_buffer.events);
		__int128 start = billionths_of_ns(ts), end = start + billionths_of_ns(dur);
		unsigned right = 0;

		EACH_EVENT(event, events)
			right += event->kind != EVENT_PROPERTY &&
				 event->ts_ns == rounded_ns(start) &&
				 event_end_ns(event) == rounded_ns(end);
		check(right == 1, "%s", line);
		feed_free(feed);
	}
}

static void what_is_no_number_is_refused(void **state)
{
	static const char *const texts[] = { "",      "-",  ".",  "e5",   "1e",  "1e+", "--1",
					     "1.2.3", " 1", "1 ", "0x10", "nan", "+1" };

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct str text = str_of(texts[i]);
		struct fixed_point fixed;
		int64_t integer;
		double real;

		check(!decimal_to_fixed_point(text, 0, &fixed) &&
			      !decimal_to_integer(text, &integer) &&
			      !decimal_to_double(text, &real),
		      "\"%s\"", texts[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(numbers_are_written_as_printf_writes_them),
		TEST(digits_are_taken_up_to_any_other_byte),
		TEST(integers_are_read_as_strtoll_reads_them),
		TEST(fixed_point_is_exact_to_nine_decimals),
		TEST(halves_round_up),
		TEST(doubles_have_the_bits_that_strtod_gives),
		TEST(short_doubles_have_the_bits_that_strtod_gives),
		TEST(doubles_are_written_with_the_fewest_digits_that_printf_needs),
		TEST(an_event_has_the_times_that_fixed_point_gives),
		TEST(what_is_no_number_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
