/* What is wrong with one event costs that event and no other. */
#include "tests/unit/support/feed.h"
#include "tests/unit/support/random_json.h"
#include "tests/unit/support/random_trace.h"
#include "tests/unit/support/test.h"

#define EVENT(name) "{\t\"name\":\"" name "\",\t\"ts\":1}\n"

/* The containers that give each event a line. */
static const struct container lined[] = {
	{ .opening = "", .separator = "\n", .closing = "\n" },
	{ .opening = "[\n", .separator = ",\n", .closing = "\n]\n" },
	{ .opening = "{\"traceEvents\":[\n", .separator = ",\n", .closing = "\n]}\n" },
};

static struct buffer among_neighbours(const struct container *container, struct str line)
{
	struct buffer lines = { 0 }, stream = { 0 };

	buffer_append_str(&lines, STR(EVENT("a")));
	buffer_append_str(&lines, line);
	buffer_append_str(&lines, STR("\n" EVENT("b") EVENT("c")));
	contain(&stream, container, buffer_str(&lines));
	buffer_free(&lines);
	return stream;
}

static void a_line_cut_anywhere_is_one_rejection_and_costs_no_neighbour(void **state)
{
	EACH_SEED(12)
	{
		struct buffer line = { 0 };

		random_event(&line, 0);
		for (size_t i = 0; i < COUNT_OF(lined); i++) {
			for (size_t len = 1; len < MIN(line.len, 250); len++) {
				struct buffer stream =
					among_neighbours(&lined[i], (struct str){ line.data, len });
				struct feed *feed = feed_of(buffer_str(&stream));

				assert_text_for(feed_names(feed), STR("a b c "),
						buffer_str(&stream));
				check(feed->stream.origin.rejected == 1, "%.*s%s",
				      STR_ARG(buffer_str(&stream)), feed->reports.data);
				feed_free(feed);
				buffer_free(&stream);
			}
		}
		buffer_free(&line);
	}
}

/* With its comma gone too, the lines after it can read as the rest of its args. */
static void a_line_cut_inside_an_array_does_not_swallow_the_last_events(void **state)
{
	struct feed *feed = feed_of(STR("{\"traceEvents\":[\n"
					"{\"name\":\"x\",\"ts\":1,\"args\":{\"list\":[\n"
					"{\"name\":\"b\",\"ts\":1},\n"
					"{\"name\":\"c\",\"ts\":1}\n"
					"]}\n"));

	assert_text(feed_names(feed), STR("b c "));
	assert_int_equal(feed->stream.origin.rejected, 1);
	feed_free(feed);
}

static void a_garbled_line_costs_no_neighbour(void **state)
{
	EACH_SEED(5000)
	{
		struct buffer line = { 0 };

		random_event(&line, 0);
		do
			random_mutation(&line, 0);
		while (one_in(2));

		struct buffer stream = among_neighbours(&RANDOM_ITEM(lined), buffer_str(&line));
		struct feed *feed = feed_of(buffer_str(&stream));
		struct str names = feed_names(feed);

		/* The line itself may still be an event. */
		if (!str_starts_with(names, "a ") || !str_ends_with(names, " b c "))
			assert_text_for(names, STR("a b c "), buffer_str(&stream));
		feed_free(feed);
		buffer_free(&stream);
		buffer_free(&line);
	}
}

static void a_rejection_tells_its_line_column_and_reason(void **state)
{
	static const struct {
		const char *line, *position;
		enum reason reason;
	} cases[] = {
		{ "{\"name\":\"x\",\"ts\":1,,}", ":2:20 ", REASON_BAD_JSON },
		{ "{\"name\":\"\\\"\\q\",\"ts\":1}", ":2:13 ", REASON_BAD_JSON },
		{ "  {\"name\":\"x", ":2:3 ", REASON_CUT_SHORT },
		{ "[INFO] ready", ":2:1 ", REASON_NOT_AN_EVENT },
		{ "{\"level\":\"info\"}", ":2:1 ", REASON_NOT_AN_EVENT },
		{ "{\"name\":\"x\",\"ts\":\"soon\"}", ":2:1 ", REASON_BAD_FIELD },
		{ "{\"name\":\"x\",\"ts\":1,\"ph\":\"b\"}", ":2:1 ", REASON_BAD_FIELD },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct buffer stream = among_neighbours(&lined[0], str_of(cases[i].line));
		struct feed *feed = feed_of(buffer_str(&stream));

		assert_text(feed_names(feed), STR("a b c "));
		assert_int_equal(feed->counts.received, 4);
		check(feed->counts.reasons[cases[i].reason] == 1 &&
			      str_starts_with(buffer_str(&feed->reports), cases[i].position),
		      "%s gives %.*s", cases[i].line, STR_ARG(feed_outcome(feed)));
		feed_free(feed);
		buffer_free(&stream);
	}
}

/* In every container, with the stream in two chunks cut at each place. */
static void assert_fate(struct str line, size_t limit_bytes, bool kept, enum reason reason)
{
	for (size_t i = 0; i < container_count; i++) {
		struct buffer stream = among_neighbours(&containers[i], line);

		for (size_t cut = 0; cut < stream.len; cut += 1 + stream.len / 200) {
			struct feed *feed = feed_new();

			feed->context.max_event_bytes = limit_bytes;
			feed_bytes(feed, (struct str){ stream.data, cut });
			feed_finish(feed, str_after(buffer_str(&stream), cut));
			assert_text_for(feed_names(feed), kept ? STR("a x b c ") : STR("a b c "),
					buffer_str(&stream));
			assert_int_equal(feed->counts.received, 4);
			assert_int_equal(feed->counts.reasons[reason], !kept);
			feed_free(feed);
		}
		buffer_free(&stream);
	}
}

static void an_event_at_the_size_limit_is_kept_and_one_past_it_is_not(void **state)
{
	struct str line = STR("{\"name\":\"x\",\"ts\":1,\"args\":{\"text\":\"long enough for any "
			      "document's opening to be shorter\",\"list\":[{\"name\":\"y\"}]}}");

	assert_fate(line, line.len, true, REASON_TOO_LARGE);
	assert_fate(line, line.len - 1, false, REASON_TOO_LARGE);
}

static void an_event_at_the_nesting_limit_is_kept_and_one_past_it_is_not(void **state)
{
	for (unsigned depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
		struct buffer line = { 0 };

		buffer_append_str(&line, STR("{\"name\":\"x\",\"ts\":1,\"args\":"));
		for (unsigned level = 2; level <= depth; level++)
			buffer_append_str(&line, level % 8 == 2 ? STR("{\"k\":") : STR("["));
		buffer_append_str(&line, STR("0"));
		for (unsigned level = depth; level >= 2; level--)
			buffer_append_str(&line, level % 8 == 2 ? STR("}") : STR("]"));
		buffer_append_str(&line, STR("}"));
		assert_fate(buffer_str(&line), MiB, depth == JSON_MAX_DEPTH, REASON_TOO_DEEP);
		buffer_free(&line);
	}
}

static struct feed *feed_abandoned_at(struct str stream, size_t cut)
{
	struct feed *feed = feed_new();

	feed_bytes(feed, (struct str){ stream.data, cut });
	stream_abandon_event(&feed->stream);
	feed_finish(feed, str_after(stream, cut));
	return feed;
}

/* Long enough to be abandoned from its name on. */
#define TIMES_4(text) text text text text
#define STALLING                                 \
	"{\t\"cat\":\"" TIMES_4(TIMES_4(TIMES_4( \
		"long"))) "\",\t\"name\":\"x\",\t\"ts\":1,\t\"args\":{\"s\":\"}\\\",{\\\"a\",\"l\":[{\"ts\":2}]}}"

static void abandoning_an_event_costs_only_that_event(void **state)
{
	for (size_t i = 0; i < container_count; i++) {
		struct buffer stream = among_neighbours(&containers[i], STR(STALLING));
		struct str text = buffer_str(&stream);
		const char *name = memmem(text.data, text.len, "\"x\"", 3);
		const char *end = memmem(text.data, text.len, "]}}", 3);

		check(name && end, "the event is not in the stream");
		for (const char *cut = name; cut < end + 3; cut++) {
			struct feed *feed = feed_abandoned_at(text, cut - text.data);

			assert_text_for(feed_names(feed), STR("a b c "),
					str_between(text.data, cut));
			assert_int_equal(feed->counts.received, 4);
			assert_int_equal(feed->counts.reasons[REASON_NO_MEMORY], 1);
			feed_free(feed);
		}
		buffer_free(&stream);
	}
}

/* A sender can also stall in what is no event, such as after the bracket that opens its array. */
static void abandoning_anywhere_costs_one_event_at_most_and_counts_it(void **state)
{
	unsigned failures = 0;

	for (size_t i = 0; i < container_count; i++) {
		struct buffer stream = among_neighbours(&containers[i], STR(STALLING));

		for (size_t cut = 0; cut <= stream.len; cut++) {
			struct feed *feed = feed_abandoned_at(buffer_str(&stream), cut);
			uint64_t rejected = feed->stream.origin.rejected;
			uint64_t kept = feed->counts.received - rejected;

			if ((rejected > 1 || kept + rejected < 4 || kept > 4) && failures++ < 10)
				print_error("%" PRIu64 " kept, %" PRIu64 " rejected after: %.*s\n",
					    kept, rejected, (int)cut, stream.data);
			feed_free(feed);
		}
		buffer_free(&stream);
	}
	assert_int_equal(failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_line_cut_anywhere_is_one_rejection_and_costs_no_neighbour),
		TEST(a_line_cut_inside_an_array_does_not_swallow_the_last_events),
		TEST(a_garbled_line_costs_no_neighbour),
		TEST(a_rejection_tells_its_line_column_and_reason),
		TEST(an_event_at_the_size_limit_is_kept_and_one_past_it_is_not),
		TEST(an_event_at_the_nesting_limit_is_kept_and_one_past_it_is_not),
		TEST(abandoning_an_event_costs_only_that_event),
		TEST(abandoning_anywhere_costs_one_event_at_most_and_counts_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
