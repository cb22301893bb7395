#include "lib/model/args.h"
#include "tests/unit/support/dump.h"
#include "tests/unit/support/feed.h"
#include "tests/unit/support/test.h"

/* Two objects read as args with one catalog, and their merge. */
struct merge {
	struct feed *feed;
	struct str earlier, later;
	struct buffer merged;
};

static struct merge merge_of(const char *earlier, const char *later)
{
	char *json = must_format(
		"{\"ph\":\"B\",\"ts\":1,\"args\":%s}{\"ph\":\"E\",\"ts\":2,\"args\":%s}", earlier,
		later);
	struct merge merge = { .feed = feed_of(str_of(json)) };
	const char *events = merge.feed->event_buffer.events.data;

	assert_text(buffer_str(&merge.feed->reports), STR(""));
	merge.earlier = event_args((const struct event *)events);
	merge.later =
		event_args((const struct event *)(events + ((const struct event *)events)->size));
	args_merge(&merge.merged, merge.earlier, merge.later);
	free(json);
	return merge;
}

static void merge_free(struct merge *merge)
{
	feed_free(merge->feed);
	buffer_free(&merge->merged);
}

static struct arg find(struct merge *merge, struct str args, const char *key)
{
	return args_find(&merge->feed->catalog, args,
			 catalog_add_text(&merge->feed->catalog, str_of(key)));
}

static void objects_merge_in_turn_and_otherwise_the_later_wins(void **state)
{
	static const char *const cases[][3] = {
		{ "{}", "{}", "" },
		{ "{\"a\":1}", "{}", "a:1" },
		{ "{}", "{\"a\":1}", "a:1" },
		{ "{\"a\":1,\"b\":\"x\"}", "{\"b\":null,\"c\":1.50}", "a:1,b:null,c:1.50" },
		{ "{\"a\":[1,2]}", "{\"a\":[3]}", "a:[3]" },
		{ "{\"a\":{\"x\":1}}", "{\"a\":2}", "a:2" },
		{ "{\"a\":2}", "{\"a\":{\"x\":1}}", "a:{x:1}" },
		{ "{\"a\":{\"x\":1}}", "{\"a\":{}}", "a:{x:1}" },
		{ "{\"a\":{\"b\":{\"x\":1,\"y\":2}}}", "{\"a\":{\"b\":{\"y\":3}},\"x\":4}",
		  "a:{b:{x:1,y:3}},x:4" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct merge merge = merge_of(cases[i][0], cases[i][1]);
		struct buffer dump = { 0 };

		dump_args(&dump, &merge.feed->catalog, buffer_str(&merge.merged));
		assert_text(buffer_str(&dump), str_of(cases[i][2]));
		buffer_free(&dump);
		merge_free(&merge);
	}
}

static void the_later_wins_however_large_the_args(void **state)
{
	char *earlier = must_format("{\"a\":1,\"text\":\"%*s\"}", 100000, "");
	struct merge merge = merge_of(earlier, "{\"a\":2}");

	assert_int_equal(find(&merge, buffer_str(&merge.merged), "a").integer, 2);
	assert_int_equal(find(&merge, buffer_str(&merge.merged), "text").text.len, 100000);
	merge_free(&merge);
	free(earlier);
}

static void a_merge_is_no_larger_than_its_parts_even_if_keys_repeat(void **state)
{
	char *earlier = must_format("{\"a\":{\"text\":\"%*s\"}}", 16000, "");
	struct buffer later = { 0 };

	for (int i = 0; i < 5000; i++)
		buffer_format(&later, "%c\"a\":{}", i ? ',' : '{');
	buffer_format(&later, "}");

	struct merge merge = merge_of(earlier, later.data);

	assert_in_range(merge.merged.len, 1, merge.earlier.len + merge.later.len);
	merge_free(&merge);
	buffer_free(&later);
	free(earlier);
}

static void finding_gives_the_last_at_the_top_and_never_looks_inside(void **state)
{
	struct merge merge = merge_of("{\"a\":1,\"a\":2,\"o\":{\"a\":3,\"b\":[{}]}}", "{}");

	assert_int_equal(find(&merge, merge.earlier, "a").integer, 2);
	assert_int_equal(find(&merge, merge.earlier, "b").type, ARG_END);
	assert_int_equal(find(&merge, find(&merge, merge.earlier, "o").text, "a").integer, 3);
	merge_free(&merge);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(objects_merge_in_turn_and_otherwise_the_later_wins),
		TEST(the_later_wins_however_large_the_args),
		TEST(a_merge_is_no_larger_than_its_parts_even_if_keys_repeat),
		TEST(finding_gives_the_last_at_the_top_and_never_looks_inside),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
