#include <errno.h>

#include "lib/timeline/sorter.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

static void by_thread_and_id(const void *context, const struct event *event, struct sort_key *key)
{
	*key = (struct sort_key){ .words = { event->thread, event_id(event) } };
}

static struct sorter smallest_sorter(const char *dir)
{
	return (struct sorter){ .key_of = by_thread_and_id,
				.memory_bytes = SORTER_MIN_BYTES,
				.scratch_dir = dir };
}

/* An event's args are a stretch of this, starting at its `number`. */
static struct buffer letters;

/* Each event's order is its number. Returns the bytes of args added. */
static size_t fill(struct sorter *sorter, size_t count, unsigned max_args_bits)
{
	struct buffer event = { 0 };
	size_t bytes = 0;

	buffer_free(&letters);
	random_append_letters(&letters, (size_t)2 << max_args_bits);
	for (uint32_t i = 0; i < count; i++) {
		struct event header = { .flags = EVENT_HAS_ID, .thread = random_below(5) };
		struct event_extras extras = { .id = random_below(50) };

		header.number = (int64_t)random_magnitude(max_args_bits);

		struct str args = { letters.data + header.number, random_magnitude(max_args_bits) };

		event.len = 0;
		sorter_add_in_order(sorter, event_append(&event, &header, args, &extras), i);
		bytes += args.len;
	}
	buffer_free(&event);
	return bytes;
}

static void assert_sorted(struct sorter *sorter, size_t count, size_t args_bytes)
{
	struct sort_key previous = { 0 };
	bool *seen = must_alloc(count);
	size_t left = count;

	sorter_rewind(sorter);
	for (const struct event *event; (event = sorter_next(sorter)); left--) {
		uint32_t order = sorter_order_of(event);
		struct sort_key key = { .words = { event->thread, event_id(event), order } };

		check(order < count && !seen[order], "an event came twice");
		check(!sort_key_before(&key, &previous), "out of order, or not stable");
		assert_int_equal(sorter_group(sorter), event->thread);
		assert_int_equal(event->flags, EVENT_HAS_ID);
		assert_int_equal(event_flows(event).len, 0);
		assert_text(event_args(event),
			    ((struct str){ letters.data + event->number, event->args_bytes }));
		seen[order] = true;
		args_bytes -= event->args_bytes;
		previous = key;
	}
	assert_int_equal(left, 0);
	assert_int_equal(args_bytes, 0);
	free(seen);
}

/* Takes it all twice, since rewinding starts again. */
static void assert_sorts(size_t count, unsigned max_args_bits)
{
	struct sorter sorter = smallest_sorter(scratch_dir());
	size_t args_bytes = fill(&sorter, count, max_args_bits);

	assert_sorted(&sorter, count, args_bytes);
	assert_sorted(&sorter, count, args_bytes);
	assert_int_equal(sorter_free(&sorter), 0);
}

static void events_come_out_whole_sorted_and_stable(void **state)
{
	EACH_SEED(40)
	{
		assert_sorts(random_magnitude(14), 6);
	}
}

static void events_larger_than_the_memory_come_out_whole(void **state)
{
	EACH_SEED(3)
	{
		assert_sorts(200, 20);
	}
}

/* So many runs that merged ones are merged again. */
static void runs_that_need_several_passes_stay_sorted_and_stable(void **state)
{
	EACH_SEED(1)
	{
		assert_sorts(130000, 13);
	}
}

static void the_last_events_are_merged_from_memory_with_the_runs(void **state)
{
	size_t merged_count = 0;

	EACH_SEED(8)
	{
		size_t count = 30000 + random_below(40000);
		struct sorter sorter = smallest_sorter(scratch_dir());

		sorter.memory_bytes = 3 * MiB;

		size_t args_bytes = fill(&sorter, count, 7);

		assert_sorted(&sorter, count, args_bytes);
		assert_sorted(&sorter, count, args_bytes);
		merged_count += sorter.run_count && sorter.count;
		assert_int_equal(sorter_free(&sorter), 0);
	}
	assert_true(merged_count > 0);
}

static void a_sorter_that_is_given_less_memory_keeps_its_events(void **state)
{
	EACH_SEED(12)
	{
		size_t spare_bytes = 2 * MiB, count = 1 + random_below(30000);
		size_t limit_bytes = SORTER_MIN_BYTES * (1 + random_below(8));
		struct sorter sorter = smallest_sorter(scratch_dir());

		sorter.spare_bytes = &spare_bytes;

		size_t args_bytes = fill(&sorter, count, 6);

		sorter_limit(&sorter, limit_bytes);
		assert_true(sorter.room_bytes <= limit_bytes);
		assert_sorted(&sorter, count, args_bytes);
		assert_int_equal(sorter_free(&sorter), 0);
	}
}

static void a_missing_scratch_directory_is_an_error_only_once_it_is_needed(void **state)
{
	EACH_SEED(1)
	{
		struct sorter sorter = smallest_sorter(scratch_path("missing"));

		assert_sorted(&sorter, 100, fill(&sorter, 100, 6));
		assert_int_equal(sorter_free(&sorter), 0);
		fill(&sorter, 50000, 6);
		sorter_rewind(&sorter);
		assert_null(sorter_next(&sorter));
		assert_int_equal(sorter_free(&sorter), -ENOENT);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(events_come_out_whole_sorted_and_stable),
		TEST(events_larger_than_the_memory_come_out_whole),
		TEST(runs_that_need_several_passes_stay_sorted_and_stable),
		TEST(the_last_events_are_merged_from_memory_with_the_runs),
		TEST(a_sorter_that_is_given_less_memory_keeps_its_events),
		TEST(a_missing_scratch_directory_is_an_error_only_once_it_is_needed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
