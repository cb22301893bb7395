/* Slices through the reader, the timeline and the layout. The recorder checks that lanes nest. */
#include "lib/base/decimal.h"
#include "lib/timeline/sorter.h"
#include "tests/unit/support/convert.h"
#include "tests/unit/support/dump.h"
#include "tests/unit/support/forest.h"
#include "tests/unit/support/recorder.h"
#include "tests/unit/support/test.h"

#define AMPLE_BYTES (16 * MiB)

struct result {
	struct forest_options options;
	struct forest forest;
	struct recording recording;
	const struct recorded **of_slice;
};

static int index_of(const struct recording *recording, const struct event *slice)
{
	int64_t index = NO_SLICE;

	if (slice)
		assert_true(
			decimal_to_integer(str_after(recorded_name(recording, slice), 1), &index));
	return (int)index;
}

static void assert_same_values(const struct result *result, int index)
{
	const struct forest_slice *slice = &result->forest.slices[index];
	const struct recorded *item = result->of_slice[index];
	const struct catalog *catalog = result->recording.catalog;
	struct identity thread = catalog_thread(catalog, item->event->thread);
	struct buffer args = { 0 }, expected = { 0 };

	assert_int_equal(item->event->ts_ns, slice->start_ns);
	assert_int_equal(event_end_ns(item->event), slice->end_ns);
	assert_int_equal(item->event->flags, slice->async ? EVENT_HAS_ID : 0);
	assert_int_equal(thread.number, slice->tid);
	assert_int_equal(catalog_process(catalog, thread.owner).number, slice->pid);
	assert_int_equal(catalog_process_of(catalog, item->lane.thread), thread.owner);
	assert_int_equal(item->lane.kind == LANE_ASYNC, slice->async);
	if (!slice->async)
		assert_int_equal(item->lane.thread, item->event->thread);
	dump_args(&args, catalog, event_args(item->event));
	buffer_format(&expected, "i:%d,text:\"%.*s\",end:true", index,
		      STR_ARG(buffer_str(&slice->text)));
	assert_text(buffer_str(&args), buffer_str(&expected));
	buffer_free(&args);
	buffer_free(&expected);
}

/* 0 if the slice holds no such point. */
static uint64_t flow_link_of(const struct recorded *item, int id, enum event_flag end)
{
	struct str points = event_flows(item->event);

	EACH_EVENT(point, points) {
		if (event_id(point) == (uint64_t)id && point->flags & end)
			return point->flow_link;
	}
	return 0;
}

static void assert_same_flow(const struct result *result, int index)
{
	int to = result->forest.slices[index].flow_to;
	uint64_t flow_link = flow_link_of(result->of_slice[index], index, EVENT_FLOW_OUT);

	assert_int_equal(flow_link != 0, to != NO_SLICE);
	if (flow_link)
		assert_int_equal(flow_link_of(result->of_slice[to], index, EVENT_FLOW_IN),
				 flow_link);
}

/* No packing has fewer lanes than there are trees at one time. */
static size_t async_lanes_needed(const struct forest *forest)
{
	size_t most[FOREST_PROCESSES] = { 0 }, root_count = 0, sum = 0;
	struct forest_slice *roots = must_alloc(forest->count * sizeof(*roots));

	for (size_t i = 0; i < forest->count; i++)
		if (forest->slices[i].async && forest->slices[i].parent == NO_SLICE)
			roots[root_count++] = forest->slices[i];
	for (const struct forest_slice *root = roots; root < roots + root_count; root++) {
		size_t open = 0;

		for (const struct forest_slice *other = roots; other < roots + root_count; other++)
			open += other->pid == root->pid && other->start_ns <= root->start_ns &&
				root->start_ns < other->end_ns;
		most[root->pid - 1] = MAX(most[root->pid - 1], open);
	}
	for (size_t i = 0; i < FOREST_PROCESSES; i++)
		sum += most[i];
	free(roots);
	return sum;
}

static void assert_same_forest(const struct result *result)
{
	const struct recording *recording = &result->recording;

	for (int i = 0; i < (int)result->forest.count; i++) {
		assert_same_values(result, i);
		assert_same_flow(result, i);
		/* Otherwise times alone do not say which slice is the parent. */
		if (!result->options.ties && !result->options.overlaps)
			assert_int_equal(index_of(recording, result->of_slice[i]->parent),
					 result->forest.slices[i].parent);
	}
	assert_int_equal(recording->lane_counts[LANE_ASYNC], async_lanes_needed(&result->forest));
	if (!result->options.overlaps)
		assert_int_equal(recording->lane_counts[LANE_OVERLAP], 0);
	assert_int_equal(recording->lane_counts[LANE_DEEPER], 0);
}

/* Returns how many lanes the overlaps took. */
static size_t assert_comes_back(struct forest_options options, size_t memory_bytes)
{
	struct result result = { .options = options, .forest = forest_grow(options) };
	struct feed *feed = feed_of(buffer_str(&result.forest.json));

	convert(feed, recording_route(&result.recording), memory_bytes);
	assert_int_equal(feed->counts.written, result.forest.event_count);
	assert_int_equal(result.recording.count, result.forest.count);
	result.of_slice = must_alloc(result.forest.count * sizeof(struct recorded *));
	for (size_t i = 0; i < result.recording.count; i++) {
		int index = index_of(&result.recording, result.recording.items[i].event);

		assert_in_range(index, 0, result.forest.count - 1);
		assert_null(result.of_slice[index]);
		result.of_slice[index] = &result.recording.items[i];
	}
	assert_same_forest(&result);

	size_t overlap_lanes = result.recording.lane_counts[LANE_OVERLAP];

	free(result.of_slice);
	recording_free(&result.recording);
	forest_free(&result.forest);
	feed_free(feed);
	return overlap_lanes;
}

static void assert_small_forests_come_back(struct forest_options options)
{
	size_t overlap_lanes = 0;

	options.slice_count = 400;
	EACH_SEED(25)
	{
		overlap_lanes += assert_comes_back(options, AMPLE_BYTES);
	}
	assert_int_equal(overlap_lanes > 0, options.overlaps);
}

static void shuffled_slices_come_back_with_their_parents(void **state)
{
	assert_small_forests_come_back((struct forest_options){ .max_text_bits = 4 });
}

static void async_trees_come_back_in_as_few_lanes_as_they_need(void **state)
{
	assert_small_forests_come_back((struct forest_options){ .async = true });
}

static void slices_with_equal_times_need_no_further_lane(void **state)
{
	assert_small_forests_come_back((struct forest_options){ .async = true, .ties = true });
}

static void ends_with_no_name_close_the_latest_begin(void **state)
{
	assert_small_forests_come_back(
		(struct forest_options){ .async = true, .ties = true, .in_order = true });
}

static void overlapping_slices_come_back_in_lanes_that_nest(void **state)
{
	assert_small_forests_come_back((struct forest_options){ .overlaps = true });
	assert_small_forests_come_back((struct forest_options){ .overlaps = true, .ties = true });
}

static void flows_join_the_slices_they_were_sent_in(void **state)
{
	assert_small_forests_come_back((struct forest_options){ .async = true, .flows = true });
}

static void slices_with_large_args_come_back_from_the_smallest_memory(void **state)
{
	EACH_SEED(3)
	{
		assert_comes_back((struct forest_options){ .slice_count = 600,
							   .async = true,
							   .overlaps = true,
							   .max_text_bits = 17 },
				  SORTER_MIN_BYTES);
	}
}

/* More runs than one merge takes, both of begins and ends and of slices. */
static void a_forest_many_times_the_sort_memory_comes_back(void **state)
{
	EACH_SEED(1)
	{
		assert_comes_back((struct forest_options){ .slice_count = 30000,
							   .async = true,
							   .flows = true,
							   .max_text_bits = 12 },
				  SORTER_MIN_BYTES);
	}
}

/* Converts `count` slices that each start 1 us after the last, and end `end_step` us after it. */
static struct counts convert_staircase(struct recording *recording, int count, int end_step)
{
	struct buffer json = { 0 };

	for (int i = 0; i < count; i++)
		buffer_format(&json, "{\"name\":\"s\",\"ts\":%d,\"dur\":%d}\n", i,
			      2 * count + i * (end_step - 1));

	struct feed *feed = feed_of(buffer_str(&json));

	convert(feed, recording_route(recording), AMPLE_BYTES);
	assert_int_equal(recording->count, count);

	struct counts counts = feed->counts;

	feed_free(feed);
	buffer_free(&json);
	return counts;
}

static void slices_past_the_depth_limit_move_to_deeper_lanes_and_are_counted(void **state)
{
	const int depths[] = { LANE_MAX_DEPTH, LANE_MAX_DEPTH + 1, 3 * LANE_MAX_DEPTH + 1 };

	for (size_t i = 0; i < COUNT_OF(depths); i++) {
		struct recording recording;
		struct counts counts = convert_staircase(&recording, depths[i], -1);

		assert_int_equal(counts.reasons[REASON_DEEP_LANE], depths[i] - LANE_MAX_DEPTH);
		assert_int_equal(recording.lane_counts[LANE_DEEPER],
				 (depths[i] - 1) / LANE_MAX_DEPTH);
		recording_free(&recording);
	}
}

static void slices_that_all_cross_get_a_lane_each(void **state)
{
	struct recording recording;

	convert_staircase(&recording, 100, 1);
	assert_int_equal(recording.lane_counts[LANE_OVERLAP], 99);
	recording_free(&recording);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(shuffled_slices_come_back_with_their_parents),
		TEST(async_trees_come_back_in_as_few_lanes_as_they_need),
		TEST(slices_with_equal_times_need_no_further_lane),
		TEST(ends_with_no_name_close_the_latest_begin),
		TEST(overlapping_slices_come_back_in_lanes_that_nest),
		TEST(flows_join_the_slices_they_were_sent_in),
		TEST(slices_with_large_args_come_back_from_the_smallest_memory),
		TEST(a_forest_many_times_the_sort_memory_comes_back),
		TEST(slices_past_the_depth_limit_move_to_deeper_lanes_and_are_counted),
		TEST(slices_that_all_cross_get_a_lane_each),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
