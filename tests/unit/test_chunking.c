/* Where a stream is cut into chunks changes nothing. */
#include "tests/unit/support/feed.h"
#include "tests/unit/support/random_json.h"
#include "tests/unit/support/random_trace.h"
#include "tests/unit/support/test.h"

#define SMALL_LIMIT_BYTES 160

static struct feed *feed_in_chunks(struct str input, size_t limit_bytes, size_t max_chunk_bytes)
{
	struct feed *feed = feed_new();

	feed->context.max_event_bytes = limit_bytes;
	while (input.len) {
		size_t len = 1 + random_below(max_chunk_bytes);

		len = MIN(len, input.len);
		feed_bytes(feed, (struct str){ input.data, len });
		input = str_after(input, len);
	}
	feed_finish(feed, STR(""));
	return feed;
}

/* Returns the counts. */
static struct counts assert_chunking_is_unseen(struct str input, size_t limit_bytes)
{
	const size_t max_chunk_bytes[] = { 1 + input.len / 4096, 7, 100, input.len };
	struct feed *whole = feed_new();

	whole->context.max_event_bytes = limit_bytes;
	feed_finish(whole, input);

	struct str expected = feed_outcome(whole);
	struct counts counts = whole->counts;

	for (size_t i = 0; i < COUNT_OF(max_chunk_bytes); i++) {
		struct feed *cut = feed_in_chunks(input, limit_bytes, max_chunk_bytes[i]);

		assert_text_for(feed_outcome(cut), expected, input);
		feed_free(cut);
	}
	feed_free(whole);
	return counts;
}

static struct buffer random_stream(unsigned event_count)
{
	struct buffer lines = { 0 }, stream = { 0 };

	random_lines(&lines, event_count);
	contain(&stream, &containers[random_below(container_count)], buffer_str(&lines));
	buffer_free(&lines);
	return stream;
}

static void every_container_gives_the_same_events_in_any_chunks(void **state)
{
	EACH_SEED(8)
	{
		struct buffer lines = { 0 }, stream = { 0 };

		random_lines(&lines, 6);

		struct feed *expected = feed_of(buffer_str(&lines));

		assert_int_equal(expected->counts.received, 6);
		assert_text(buffer_str(&expected->reports), STR(""));
		for (size_t i = 0; i < container_count; i++) {
			stream.len = 0;
			contain(&stream, &containers[i], buffer_str(&lines));

			struct feed *actual = feed_of(buffer_str(&stream));

			assert_text_for(feed_outcome(actual), feed_outcome(expected),
					buffer_str(&stream));
			assert_chunking_is_unseen(buffer_str(&stream), MiB);
			feed_free(actual);
		}
		feed_free(expected);
		buffer_free(&lines);
		buffer_free(&stream);
	}
}

static void input_that_ends_early_reads_alike_in_any_chunks(void **state)
{
	uint64_t cut_short = 0;

	EACH_SEED(300)
	{
		struct buffer stream = random_stream(3);

		stream.len = random_below(stream.len);
		cut_short += assert_chunking_is_unseen(buffer_str(&stream), MiB)
				     .reasons[REASON_CUT_SHORT];
		buffer_free(&stream);
	}
	assert_in_range(cut_short, 150, 300);
}

static void damaged_input_reads_alike_in_any_chunks(void **state)
{
	uint64_t rejected = 0;

	EACH_SEED(1000)
	{
		struct buffer stream = random_stream(3);

		do
			random_mutation(&stream, 0);
		while (!one_in(3));

		struct counts counts = assert_chunking_is_unseen(buffer_str(&stream), MiB);

		rejected += counts_of_class(&counts, CLASS_REJECTED);
		buffer_free(&stream);
	}
	assert_true(rejected > 500);
}

/* How damage is skipped depends on what follows its first byte, which may not have come yet. */
static void a_stray_bracket_at_the_end_of_a_chunk_reads_alike(void **state)
{
	assert_chunking_is_unseen(STR("{\"traceEvents\":[[\n"
				      "                    {\"name\":\"a\",\"ts\":1}]]}"),
				  MiB);
}

static void events_around_the_size_limit_read_alike_in_any_chunks(void **state)
{
	uint64_t too_large = 0;

	EACH_SEED(300)
	{
		struct buffer stream = random_stream(4);
		struct counts counts =
			assert_chunking_is_unseen(buffer_str(&stream), SMALL_LIMIT_BYTES);

		assert_int_equal(counts.received, 4);
		too_large += counts.reasons[REASON_TOO_LARGE];
		buffer_free(&stream);
	}
	assert_in_range(too_large, 100, 1100);
}

/* Long enough for each way in which an unfinished event is kept and scanned again. */
static void large_events_read_alike_in_any_chunks(void **state)
{
	EACH_SEED(30)
	{
		struct buffer lines = { 0 }, stream = { 0 };

		buffer_append_str(&lines, STR("{\"name\":\"large\",\"ts\":1,\"args\":{\"v\":[0"));
		for (size_t len = KiB << random_below(6); lines.len < len;) {
			buffer_append_str(&lines, STR(","));
			random_json(&lines, 3, " ");
		}
		buffer_append_str(&lines, STR("]}}\n"));
		random_lines(&lines, 2);
		contain(&stream, &containers[random_below(container_count)], buffer_str(&lines));
		if (one_in(2))
			random_mutation(&stream, KiB);
		assert_chunking_is_unseen(buffer_str(&stream), one_in(2) ? MiB : 20 * KiB);
		buffer_free(&lines);
		buffer_free(&stream);
	}
}

#define FRAMES \
	"\"stackFrames\":{\"2\":{\"name\":\"leaf\",\"parent\":1},\n\"1\":{\"name\":\"root\"}}"
#define SAMPLES "\"samples\":[{\"ts\":1,\"sf\":2},\n{\"ts\":2,\"sf\":3},{\"ts\":3,\"sf\":\"1\"}]"

static void samples_read_alike_in_any_chunks_before_or_after_their_frames(void **state)
{
	EACH_SEED(10)
	{
		struct str input = one_in(2) ? STR("{" FRAMES "," SAMPLES "}")
					     : STR("{" SAMPLES "," FRAMES "}");
		struct counts counts = assert_chunking_is_unseen(input, MiB);

		assert_int_equal(counts.received, 3);
		assert_int_equal(counts.reasons[REASON_BAD_FIELD], 1);
	}
}

static void repairs_and_recovery_read_alike_in_any_chunks(void **state)
{
	static const char *const inputs[] = {
		"{\"name\":\"C:\\src\\new\\\",\"ts\":20,5,\"args\":{\"a\":-nan(ind),\"b\":[True,0x1f,],}}\n"
		"{\"name\":\"b\",\"ts\":1,500}\n{\"name\":\"c\",\"ts\":1,234,567.5}\n",
		"[,{\"name\": \"5\" disk\", \"ts\": 1}, { \"name\": \"b\", \"ts\": 2, \"args\": {\"l\": [1}}, "
		"{\"name\": \"c\", \"ts\": 3}]",
		"{\"otherData\":{\"command\":\"sh -c \"echo }\"\"},\n\"baseTimeNanoseconds\" : 7000,"
		"\"traceEvents\":[{\"name\":\"a\",\"ts\":1}],\"traceName\":\"5\" disk\"}",
		"{\"schemaVersion\":1,\"path\":\"C:\\dir\\\",\"traceEvents\":[{\"name\":\"a\",\"ts\":1,\"sf\":1}],"
		"\"stackFrames\":{\"1\":{\"name\":\"C:\\x\"}},\"baseTimeNanoseconds\":5000}",
		"{\"note\":inf,\"traceEvents\":[],\"systemTraceEvents\":\"# \\\"\\\\n\\n"
		" a-1 [0] 1.5: tracing_mark_write: B|1|x\\\\\\n a-1 [0] 1.6: tracing_mark_write: E\"}",
	};

	for (size_t i = 0; i < COUNT_OF(inputs); i++) {
		struct counts counts = assert_chunking_is_unseen(str_of(inputs[i]), MiB);

		assert_true(counts.received > counts_of_class(&counts, CLASS_REJECTED));
		EACH_SEED(300)
		{
			struct buffer stream = { 0 };

			buffer_append_str(&stream, str_of(inputs[i]));
			do
				random_mutation(&stream, 0);
			while (one_in(2));
			assert_chunking_is_unseen(buffer_str(&stream), MiB);
			buffer_free(&stream);
		}
	}
}

static void a_foreign_stream_is_refused_once_in_any_chunks(void **state)
{
	const struct str inputs[] = { STR("POST /events HTTP/1.1\r\n\r\n{\"name\":\"a\",\"ts\":1}"),
				      STR("\x16\x03\x01\x02\x00"), STR("\x1f\x8b\x08"),
				      STR("\xff\xfe{\0"), STR("\177ELF\2\1\1\0") };

	for (size_t i = 0; i < COUNT_OF(inputs); i++) {
		struct counts counts = assert_chunking_is_unseen(inputs[i], MiB);

		assert_int_equal(counts.received, 1);
		assert_int_equal(counts.reasons[REASON_UNKNOWN_FORMAT], 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_container_gives_the_same_events_in_any_chunks),
		TEST(input_that_ends_early_reads_alike_in_any_chunks),
		TEST(damaged_input_reads_alike_in_any_chunks),
		TEST(a_stray_bracket_at_the_end_of_a_chunk_reads_alike),
		TEST(events_around_the_size_limit_read_alike_in_any_chunks),
		TEST(large_events_read_alike_in_any_chunks),
		TEST(samples_read_alike_in_any_chunks_before_or_after_their_frames),
		TEST(repairs_and_recovery_read_alike_in_any_chunks),
		TEST(a_foreign_stream_is_refused_once_in_any_chunks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
