/* received = written + filtered + rejected, which convert() checks on every run. */
#include "lib/timeline/pairing.h"
#include "tests/unit/support/convert.h"
#include "tests/unit/support/random_json.h"
#include "tests/unit/support/recorder.h"
#include "tests/unit/support/test.h"

/* So few names, ids and times that events meet in every way, rightly and wrongly. */
static void append_jumbled_event(struct buffer *out)
{
	static const char phases[] = "XXXBBBEEEbbeenistfCM(?";
	static const char *const names[] = { "", "a", "b", "thread_name", "dropped_events" };
	static const char *const extras[] = {
		"",
		"",
		",\"dur\":0",
		",\"dur\":5",
		",\"dur\":20,\"tts\":1",
		",\"s\":\"g\"",
		",\"s\":\"p\"",
		",\"bp\":\"e\"",
		",\"dur\":3,\"bind_id\":1,\"flow_out\":true",
		",\"dur\":3,\"bind_id\":1,\"flow_in\":true",
	};
	size_t start = out->len;

	buffer_format(out, "{\"ph\":\"%c\"", phases[random_below(sizeof(phases) - 1)]);
	buffer_format(out, ",\"name\":\"%s\"", RANDOM_ITEM(names));
	buffer_format(out, ",\"ts\":%d", (int)random_below(60));
	buffer_format(out, ",\"pid\":%d", (int)random_below(2));
	buffer_format(out, ",\"tid\":%d", (int)random_below(2));
	buffer_format(out, ",\"id\":%d", (int)random_below(3));
	buffer_format(out, "%s,\"args\":{\"name\":\"n\",\"count\":2,\"x\":1}}",
		      RANDOM_ITEM(extras));
	if (one_in(20))
		random_mutation(out, start + 1);
	buffer_append_str(out, STR("\n"));
}

static struct counts convert_text(struct str json, struct recording *recording)
{
	struct feed *feed = feed_of(json);

	convert(feed, recording_route(recording), 16 * MiB);

	struct counts counts = feed->counts;

	feed_free(feed);
	return counts;
}

static void any_jumble_of_events_is_accounted_for_and_laid_out(void **state)
{
	struct counts sum = { 0 };

	EACH_SEED(300)
	{
		struct buffer json = { 0 };
		struct recording recording;

		for (uint64_t left = 1 + random_magnitude(10); left; left--)
			append_jumbled_event(&json);

		struct counts counts = convert_text(buffer_str(&json), &recording);

		counts_add(&sum, &counts);
		recording_free(&recording);
		buffer_free(&json);
	}
	assert_true(sum.written > sum.received / 2);
	assert_true(sum.reasons[REASON_STRAY_END] && sum.reasons[REASON_UNSUPPORTED] &&
		    sum.reasons[REASON_BAD_FIELD] && sum.reasons[REASON_BAD_JSON]);
}

static void each_event_is_counted_under_its_own_fate(void **state)
{
	struct recording recording;
	struct counts counts = convert_text(
		STR("{\"ph\":\"E\",\"ts\":1}\n"
		    "{\"ph\":\"B\",\"ts\":2,\"name\":\"\xff\"}\n"
		    "{\"ph\":\"E\",\"ts\":3}\n"
		    "{\"ph\":\"C\",\"ts\":4,\"args\":{\"a\":1,\"b\":2}}\n"
		    "{\"ph\":\"M\",\"name\":\"thread_name\",\"args\":{\"name\":\"t\"}}\n"
		    "{\"ph\":\"M\",\"name\":\"num_cpus\"}\n"
		    "{\"ph\":\"X\",\"ts\":}\n"),
		&recording);
	struct counts expected = { .received = 7,
				   .written = 4,
				   .reasons = { [REASON_STRAY_END] = 1,
						[REASON_UNSUPPORTED] = 1,
						[REASON_BAD_JSON] = 1,
						[REASON_BAD_UTF8] = 1 } };

	assert_memory_equal(&counts, &expected, sizeof(counts));
	assert_int_equal(recording.lane_counts[LANE_COUNTER], 2);
	assert_int_equal(recording.lane_counts[LANE_LOSS], 1);
	recording_free(&recording);
}

static void a_flow_point_that_finds_no_next_slice_keeps_its_place_in_time(void **state)
{
	struct recording recording;

	convert_text(STR("{\"ph\":\"f\",\"ts\":1,\"id\":1}\n{\"ph\":\"i\",\"ts\":2}\n"),
		     &recording);
	assert_int_equal(recording.count, 2);
	assert_int_equal(recording.items[0].event->kind, EVENT_FLOW_FINISH);
	recording_free(&recording);
}

static void an_unfinished_slice_holds_a_child_that_another_process_ends(void **state)
{
	struct recording recording;

	convert_text(STR("{\"ph\":\"b\",\"name\":\"a\",\"ts\":1,\"pid\":1,\"id\":1}\n"
			 "{\"ph\":\"b\",\"name\":\"b\",\"ts\":2,\"pid\":1,\"id\":1}\n"
			 "{\"ph\":\"e\",\"name\":\"b\",\"ts\":3,\"pid\":2,\"id\":1}\n"),
		     &recording);
	assert_int_equal(recording.count, 2);
	assert_ptr_equal(recording.items[1].parent, recording.items[0].event);
	recording_free(&recording);
}

static void begins_past_the_limit_of_a_stack_are_written_unfinished_and_counted(void **state)
{
	for (size_t count = PAIRING_MAX_OPEN; count <= PAIRING_MAX_OPEN + 1; count++) {
		struct buffer json = { 0 };
		struct recording recording;

		for (size_t i = 0; i < count; i++)
			buffer_format(&json, "{\"ph\":\"B\",\"ts\":%zu}\n", i);

		struct counts counts = convert_text(buffer_str(&json), &recording);

		assert_int_equal(counts.reasons[REASON_BEGIN_GIVEN_UP],
				 count > PAIRING_MAX_OPEN ? PAIRING_MAX_OPEN / 2 : 0);
		assert_int_equal(recording.count, count);
		for (size_t i = 0; i < count; i++)
			assert_true(recording.items[i].event->flags & EVENT_UNFINISHED);
		recording_free(&recording);
		buffer_free(&json);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(any_jumble_of_events_is_accounted_for_and_laid_out),
		TEST(each_event_is_counted_under_its_own_fate),
		TEST(a_flow_point_that_finds_no_next_slice_keeps_its_place_in_time),
		TEST(an_unfinished_slice_holds_a_child_that_another_process_ends),
		TEST(begins_past_the_limit_of_a_stack_are_written_unfinished_and_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
