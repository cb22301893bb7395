/* What one segment of the spool hands on to the next. */
#include "lib/pipeline/segment.h"
#include "lib/spool/block.h"
#include "lib/spool/store.h"
#include "lib/timeline/checkpoint.h"
#include "tests/unit/support/convert.h"
#include "tests/unit/support/dump.h"
#include "tests/unit/support/recorder.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

#define PIECE_FLAGS (EVENT_CONTINUED | EVENT_CONTINUES | EVENT_UNFINISHED)

/* Segments finished one after another. Zero it to start. */
struct series {
	struct buffer json; /* of the next segment */
	int64_t arrival_ns;
	struct segment segment;
	struct recording recording; /* of the last one */
	struct counts counts;       /* of all */
};

static void spool_events(struct series *series, uint64_t number)
{
	struct feed *feed = feed_of(buffer_str(&series->json));
	struct block block = { .arrival_ns = series->arrival_ns,
			       .events = buffer_str(&feed->event_buffer.events) };
	struct block_chain chain = { 0 };
	struct buffer content = { 0 };
	char *path = store_path(scratch_dir(), number, STORE_SEGMENT);

	assert_text(buffer_str(&feed->reports), STR(""));
	block_make_head(&content, &chain, &feed->catalog, block);
	buffer_append_str(&content, block.events);
	scratch_write(path, buffer_str(&content));
	counts_add(&series->counts, &feed->counts);
	series->json.len = 0;
	free(path);
	buffer_free(&content);
	feed_free(feed);
}

static void rotate(struct series *series)
{
	uint64_t number = series->segment.number + 1;

	spool_events(series, number);
	recording_free(&series->recording);
	segment_free(&series->segment);
	series->segment = (struct segment){ .state_dir = scratch_dir(),
					    .number = number,
					    .memory_bytes = 16 * MiB };

	struct export_route route = recording_route(&series->recording);

	assert_int_equal(segment_load(&series->segment), 0);
	assert_int_equal(segment_export(&series->segment, &route, 1,
					(struct export_options){ .mode = 0600 }),
			 0);
	assert_false(series->segment.damaged);
	counts_add_source_counts(&series->counts, &series->segment.source_counts);
	assert_counts_add_up(&series->counts);
}

static void series_free(struct series *series)
{
	recording_free(&series->recording);
	segment_free(&series->segment);
	buffer_free(&series->json);
	assert_int_equal(scratch_remove(), 0);
}

static void add(struct series *series, char phase, const char *name, int64_t ts_ns,
		const char *more_fields)
{
	buffer_format(&series->json, "{\"ph\":\"%c\",\"name\":\"%s\",\"ts\":%" PRId64 "e-3%s}\n",
		      phase, name, ts_ns, more_fields);
}

static const struct event *piece_named(const struct series *series, const char *name)
{
	const struct recorded *item = recording_find(&series->recording, name);

	check(item, "segment %" PRIu64 " has no \"%s\"", series->segment.number, name);
	return item->event;
}

static size_t count_flagged(const struct series *series, enum event_flag flag)
{
	size_t count = 0;

	for (size_t i = 0; i < series->recording.count; i++)
		count += (series->recording.items[i].event->flags & flag) != 0;
	return count;
}

struct span {
	char name[2];
	bool async, begun, ended;
	int64_t start_ns, end_ns, covered_ns;
};

/* Each span has a thread and an id of its own. */
static void add_endpoint(struct series *series, struct span *span, int64_t ts_ns)
{
	char *fields = must_format(",\"tid\":%d,\"id\":%d%s", *span->name, *span->name,
				   span->begun ? "" : ",\"args\":{\"k\":[\"v\"]}");

	add(series, (span->async ? "be" : "BE")[span->begun], span->name, ts_ns, fields);
	*(span->begun ? &span->end_ns : &span->start_ns) = ts_ns;
	span->ended = span->begun;
	span->begun = true;
	free(fields);
}

static void take_piece(const struct series *series, struct span *span, bool is_first)
{
	const struct event *piece = piece_named(series, span->name);
	struct buffer args = { 0 };

	assert_int_equal(piece->ts_ns, span->start_ns + span->covered_ns);
	assert_int_equal(piece->flags & PIECE_FLAGS,
			 (is_first ? 0 : EVENT_CONTINUED) | (span->ended ? 0 : EVENT_CONTINUES));
	assert_int_equal(event_extras(piece).began_ns, span->start_ns);
	dump_args(&args, series->recording.catalog, event_args(piece));
	assert_text(buffer_str(&args), STR("k:[\"v\"]"));
	span->covered_ns += piece->dur_ns;
	buffer_free(&args);
}

static void the_pieces_of_a_carried_begin_add_up(void **state)
{
	EACH_SEED(10)
	{
		struct span spans[12] = { 0 }, before[COUNT_OF(spans)];
		struct series series = { 0 };
		int64_t now_ns = 0;

		for (size_t i = 0; i < COUNT_OF(spans); i++)
			spans[i] = (struct span){ .name = { (char)('a' + i) }, .async = i % 2 };
		for (size_t left = COUNT_OF(spans); left;) {
			memcpy(before, spans, sizeof(spans));
			for (int endpoints = 0; endpoints < 8; endpoints++) {
				struct span *span = &RANDOM_ITEM(spans);

				now_ns += random_between(1, NS_PER_SECOND);
				if (!span->ended)
					add_endpoint(&series, span, now_ns);
			}
			add(&series, 'i', "tick", now_ns, "");
			rotate(&series);
			for (size_t i = 0; i < COUNT_OF(spans); i++) {
				if (!spans[i].begun || before[i].ended) {
					assert_null(
						recording_find(&series.recording, spans[i].name));
					continue;
				}
				take_piece(&series, &spans[i], !before[i].begun);
				left -= spans[i].ended;
			}
		}
		for (size_t i = 0; i < COUNT_OF(spans); i++)
			assert_int_equal(spans[i].covered_ns, spans[i].end_ns - spans[i].start_ns);
		series_free(&series);
	}
}

static void assert_nesting_is_carried(int64_t inner_start_ns)
{
	for (int64_t rotations = 1; rotations <= 3; rotations++) {
		struct series series = { 0 };

		add(&series, 'B', "outer", 0, "");
		add(&series, 'B', "inner", inner_start_ns, "");
		for (int64_t i = 1; i <= rotations; i++) {
			add(&series, 'i', "tick", 10 * i, "");
			rotate(&series);
			assert_ptr_equal(recording_find(&series.recording, "inner")->parent,
					 piece_named(&series, "outer"));
		}
		add(&series, 'E', "", 100, "");
		add(&series, 'E', "", 200, "");
		rotate(&series);
		assert_int_equal(event_end_ns(piece_named(&series, "inner")), 100);
		assert_int_equal(event_end_ns(piece_named(&series, "outer")), 200);
		series_free(&series);
	}
}

static void carried_begins_keep_their_nesting(void **state)
{
	assert_nesting_is_carried(1);
}

static void carried_begins_of_one_time_keep_their_nesting(void **state)
{
	assert_nesting_is_carried(0);
}

static void a_silent_process_keeps_its_begin_and_shows_nothing_meanwhile(void **state)
{
	struct series series = { 0 };

	add(&series, 'B', "waiting", 5, "");
	rotate(&series);
	add(&series, 'i', "elsewhere", 50, ",\"pid\":2");
	rotate(&series);
	assert_null(recording_find(&series.recording, "waiting"));
	add(&series, 'E', "", 100, "");
	rotate(&series);
	assert_int_equal(piece_named(&series, "waiting")->dur_ns, 95);
	series_free(&series);
}

static void the_oldest_begin_past_the_count_limit_is_closed_unfinished(void **state)
{
	for (int excess = 0; excess <= 1; excess++) {
		struct series series = { 0 };

		for (int i = 0; i < CHECKPOINT_MAX_BEGINS + excess; i++) {
			add(&series, 'B', i ? "young" : "oldest", i, "");
			add(&series, 'b', i ? "young" : "oldest async", i, ",\"id\":1");
		}
		rotate(&series);
		assert_int_equal(series.counts.reasons[REASON_BEGIN_GIVEN_UP], 2 * excess);
		assert_int_equal(piece_named(&series, "oldest")->flags & PIECE_FLAGS,
				 excess ? EVENT_UNFINISHED : EVENT_CONTINUES);
		assert_int_equal(piece_named(&series, "oldest async")->flags & PIECE_FLAGS,
				 excess ? EVENT_UNFINISHED : EVENT_CONTINUES);
		add(&series, 'i', "tick", NS_PER_SECOND, "");
		rotate(&series);
		assert_int_equal(count_flagged(&series, EVENT_CONTINUED),
				 2 * CHECKPOINT_MAX_BEGINS);
		series_free(&series);
	}
}

static void begins_past_the_byte_limit_are_closed_unfinished(void **state)
{
	const size_t fitting = 16, count = 40;
	char *args = must_format(",\"args\":{\"text\":\"%*s\"}",
				 (int)(CHECKPOINT_MAX_BYTES_PER_KIND / fitting), "");
	struct series series = { 0 };

	for (size_t i = 0; i < count; i++)
		add(&series, 'B', "large", (int64_t)i, args);
	rotate(&series);

	size_t carried = count_flagged(&series, EVENT_CONTINUES);

	assert_in_range(carried, fitting - 1, fitting);
	assert_int_equal(count_flagged(&series, EVENT_UNFINISHED), count - carried);
	assert_int_equal(series.counts.reasons[REASON_BEGIN_GIVEN_UP], count - carried);
	series_free(&series);
	free(args);
}

static void a_begin_past_the_age_limit_is_closed_unfinished(void **state)
{
	struct series series = { 0 };

	add(&series, 'B', "old", 0, "");
	add(&series, 'i', "tick", CHECKPOINT_BEGIN_MAX_AGE_NS, "");
	rotate(&series);
	assert_int_equal(piece_named(&series, "old")->flags & PIECE_FLAGS, EVENT_CONTINUES);
	add(&series, 'i', "tick", CHECKPOINT_BEGIN_MAX_AGE_NS + 1, "");
	rotate(&series);
	assert_int_equal(piece_named(&series, "old")->flags & PIECE_FLAGS,
			 EVENT_CONTINUED | EVENT_UNFINISHED);
	add(&series, 'E', "", CHECKPOINT_BEGIN_MAX_AGE_NS + 2, "");
	rotate(&series);
	assert_int_equal(series.counts.reasons[REASON_BEGIN_GIVEN_UP], 1);
	assert_int_equal(series.counts.reasons[REASON_STRAY_END], 1);
	series_free(&series);
}

static void a_silent_process_ages_by_arrival(void **state)
{
	struct series series = { .arrival_ns = NS_PER_DAY };

	add(&series, 'B', "old", 0, "");
	rotate(&series);
	for (int excess = 0; excess <= 1; excess++) {
		series.arrival_ns = NS_PER_DAY + CHECKPOINT_BEGIN_MAX_AGE_NS + excess;
		add(&series, 'i', "elsewhere", 1, ",\"pid\":2");
		rotate(&series);
		assert_int_equal(series.counts.reasons[REASON_BEGIN_GIVEN_UP], excess);
	}
	series_free(&series);
}

static void rotate_with_flow_points(struct series *series, char phase)
{
	series->arrival_ns += NS_PER_SECOND;
	for (int id = 0; id <= CHECKPOINT_MAX_FLOWS; id++) {
		char *fields = must_format(",\"id\":%d", id);

		add(series, phase, "go", series->arrival_ns + id, fields);
		free(fields);
	}
	rotate(series);
}

static void the_oldest_flow_past_the_limit_is_not_carried(void **state)
{
	struct series series = { 0 };
	struct map tails = { 0 };

	rotate_with_flow_points(&series, 's');
	for (size_t i = 0; i < series.recording.count; i++)
		map_set(&tails, series.recording.items[i].event->flow_link, 1);
	rotate_with_flow_points(&series, 'f');
	assert_int_equal(series.recording.count, CHECKPOINT_MAX_FLOWS + 1);
	for (size_t i = 0; i < series.recording.count; i++)
		assert_int_equal(map_get(&tails, series.recording.items[i].event->flow_link),
				 i > 0);
	map_free(&tails);
	series_free(&series);
}

static void a_busy_process_keeps_its_begins_beside_many_that_are_long_silent(void **state)
{
	const int live = CHECKPOINT_MAX_BEGINS / 8;
	struct series series = { .arrival_ns = NS_PER_DAY };

	for (int pid = 2; pid < 2 + CHECKPOINT_MAX_BEGINS; pid++) {
		char *fields = must_format(",\"pid\":%d", pid);

		add(&series, 'B', "left", 0, fields);
		free(fields);
	}
	rotate(&series);
	series.arrival_ns += 2 * NS_PER_HOUR;
	for (int i = 0; i < live; i++)
		add(&series, 'B', "live", i, ",\"pid\":1");
	rotate(&series);
	assert_int_equal(count_flagged(&series, EVENT_CONTINUES), live);
	assert_int_equal(series.counts.reasons[REASON_BEGIN_GIVEN_UP], live);
	series_free(&series);
}

static void counters_repeat_their_last_value_within_the_limits(void **state)
{
	struct series series = { 0 };

	for (int i = 0; i <= CHECKPOINT_MAX_COUNTERS; i++) {
		char *args = must_format(",\"args\":{\"%d\":%d}", i, i);

		add(&series, 'C', "c", i, args);
		free(args);
	}
	rotate(&series);
	add(&series, 'i', "tick", CHECKPOINT_COUNTER_MAX_AGE_NS + CHECKPOINT_MAX_COUNTERS, "");
	rotate(&series);
	assert_int_equal(count_flagged(&series, EVENT_CONTINUED), CHECKPOINT_MAX_COUNTERS);
	assert_null(recording_find(&series.recording, "c 0"));
	assert_true(piece_named(&series, "c 7")->value == 7);
	add(&series, 'i', "tick", 2 * CHECKPOINT_COUNTER_MAX_AGE_NS, "");
	rotate(&series);
	assert_int_equal(count_flagged(&series, EVENT_CONTINUED), 1);
	series_free(&series);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_pieces_of_a_carried_begin_add_up),
		TEST(carried_begins_keep_their_nesting),
		TEST(carried_begins_of_one_time_keep_their_nesting),
		TEST(a_silent_process_keeps_its_begin_and_shows_nothing_meanwhile),
		TEST(the_oldest_begin_past_the_count_limit_is_closed_unfinished),
		TEST(begins_past_the_byte_limit_are_closed_unfinished),
		TEST(a_begin_past_the_age_limit_is_closed_unfinished),
		TEST(a_silent_process_ages_by_arrival),
		TEST(the_oldest_flow_past_the_limit_is_not_carried),
		TEST(a_busy_process_keeps_its_begins_beside_many_that_are_long_silent),
		TEST(counters_repeat_their_last_value_within_the_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
