/* The reader takes short cuts through what earlier events had. Those change nothing. */
#include "tests/unit/support/feed.h"
#include "tests/unit/support/test.h"

#define LONG_TEXT "a text that is long enough to be shared, and to fill a slot's 32 bytes"

/* Neighbours start alike. */
static const char *const ids[] = { "0", "1", "12", "123", "12.0", "\"12\"", "1234567890123456" };
static const char *const times[] = {
	"9999",    "10000",     "10001",  "19999", "100010", "100011",           "10001.25",
	"10001e1", "\"10001\"", "010001", "1000",  "-10001", "4611686018427387", "4611686018429999"
};
static const char *const args[] = {
	"{}",
	"{\"a\":1}",
	"{\"a\":12}",
	"{\"a\":1,\"b\":2}",
	"{\"a\":1,\"bc\":2}",
	"{\"a\":1,\"b\\u0063\":3}",
	"{\"a\":1,\"b\" :2}",
	"{\"a\":1,\"\":2}",
	"{\"a\":{\"a\":{\"b\":true}}}",
	"{\"a\":\"\xff\"}",
	"{\"a\":\"" LONG_TEXT "\"}",
	"{\"a\":\"" LONG_TEXT "!\"}",
	"{\"a\":\"" LONG_TEXT "\",\"b\":1}",
	"{\"" LONG_TEXT "\":1}",
	"[1]",
	"7",
	"78",
};

static void append_event(struct buffer *line)
{
	const char *space = one_in(4) ? " " : "";

	buffer_format(
		line,
		"{\"ph\":\"X\",\"pid\":%s%s,%s\"tid\":%s,\"ts\":%s,\"dur\":1,\"args\":%s%s}\n",
		space, RANDOM_ITEM(ids), space, RANDOM_ITEM(ids), RANDOM_ITEM(times), space,
		RANDOM_ITEM(args));
}

static void events_read_together_are_as_each_read_alone(void **state)
{
	EACH_SEED(20)
	{
		struct buffer lines = { 0 }, expected = { 0 };
		struct counts counts = { 0 };

		for (int i = 0; i < 300; i++) {
			size_t start = lines.len;

			append_event(&lines);

			struct feed *alone = feed_of(str_after(buffer_str(&lines), start));

			buffer_append_str(&expected, feed_events(alone));
			counts_add(&counts, &alone->counts);
			feed_free(alone);
		}

		struct feed *together = feed_of(buffer_str(&lines));

		assert_text_for(feed_events(together), buffer_str(&expected), buffer_str(&lines));
		assert_memory_equal(&together->counts, &counts, sizeof(counts));
		assert_in_range(counts_of_class(&counts, CLASS_REJECTED), 10, 100);
		feed_free(together);
		buffer_free(&lines);
		buffer_free(&expected);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(events_read_together_are_as_each_read_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
