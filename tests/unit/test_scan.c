/* One scan, over the spool and over saved files. */
#include <errno.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "lib/pipeline/window.h"
#include "lib/scan/file_scan.h"
#include "lib/scan/spool_scan.h"
#include "lib/spool/block.h"
#include "lib/spool/store.h"
#include "tests/unit/support/feed.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

#define INSTANT(name) "{\"ph\":\"i\",\"ts\":1,\"pid\":1,\"tid\":1,\"name\":\"" name "\"}\n"

/* Notes the names that it is given, with a '|' after each batch. */
struct collector {
	struct scan scan;
	struct catalog catalog;
	struct buffer names, metadata;
	size_t batch_count, largest_bytes;
	int result;
};

static int collect(struct scan *scan, const struct scan_batch *batch)
{
	struct collector *collector = CONTAINER_OF(scan, struct collector, scan);

	assert_ptr_equal(batch->catalog, scan->catalog);
	EACH_EVENT(event, batch->events)
		buffer_append_str(&collector->names, catalog_text(scan->catalog, event->name));
	buffer_append_str(&collector->names, STR("|"));
	buffer_append_str(&collector->metadata, batch->metadata);
	collector->batch_count++;
	collector->largest_bytes = MAX(collector->largest_bytes, batch->events.len);
	return collector->result;
}

static bool is_not_x(struct scan *scan, const struct scan_batch *stored, const struct event *event)
{
	return !str_is(catalog_text(stored->catalog, event->name), "x");
}

static struct collector *collector_new(void)
{
	struct collector *collector = must_alloc(sizeof(*collector));

	catalog_init(&collector->catalog);
	collector->scan = (struct scan){ .catalog = &collector->catalog, .put = collect };
	return collector;
}

static void collector_free(struct collector *collector)
{
	catalog_free(&collector->catalog);
	buffer_free(&collector->names);
	buffer_free(&collector->metadata);
	free(collector);
}

/* Writes one block. Its events arrive 10 ns apart, from 100 times its number. */
static void store(uint64_t number, const char *kind, struct str json, struct str after)
{
	struct feed *feed = feed_of(json);
	struct block block = { .arrival_ns = 100 * (int64_t)number,
			       .events = buffer_str(&feed->event_buffer.events) };
	struct buffer arrivals = { 0 }, metadata = { 0 }, content = { 0 };
	struct arrival arrival = { .ns = block.arrival_ns };
	char *path = store_path(scratch_dir(), number, kind);

	EACH_EVENT(event, block.events) {
		if (arrival.offset)
			buffer_append(&arrivals, &arrival, sizeof(arrival));
		arrival = (struct arrival){ arrival.offset + event->size, arrival.ns + 10 };
	}
	if (strcmp(kind, STORE_SEGMENT) == 0)
		metadata_append(&metadata, STR(BLOCK_ARRIVALS_KEY), buffer_str(&arrivals));
	else
		metadata_append(&metadata, STR("key"), STR("value"));
	block.metadata = buffer_str(&metadata);
	block_make_head(&content, &(struct block_chain){ 0 }, &feed->catalog, block);
	buffer_append_str(&content, block.events);
	buffer_append_str(&content, after);
	scratch_write(path, buffer_str(&content));
	free(path);
	buffer_free(&arrivals);
	buffer_free(&metadata);
	buffer_free(&content);
	feed_free(feed);
}

static struct spool_source two_segments(void)
{
	store(1, STORE_SEGMENT, STR(INSTANT("a") INSTANT("x") INSTANT("b")), STR(""));
	store(2, STORE_SEGMENT, STR(INSTANT("c") INSTANT("a")), STR(""));
	return (struct spool_source){ .dir = scratch_dir() };
}

static const struct spool_range both = { .first_segment = 1, .last_segment = 2 };

static void only_wanted_events_enter_the_callers_catalog(void **state)
{
	struct spool_source spool = two_segments();
	struct collector *collector = collector_new();

	collector->scan.wants = is_not_x;
	assert_int_equal(scan_segments(&collector->scan, &spool, both), 0);
	assert_text(buffer_str(&collector->names), STR("ab|ca|"));
	assert_int_equal(interner_find_text(&collector->catalog.tables[TABLE_TEXTS], STR("x")),
			 INTERNER_MISSING);
	collector_free(collector);
}

static void a_scan_by_arrival_ends_on_the_present_clock(void **state)
{
	struct spool_source spool = two_segments();
	struct clock_steps steps = { { { .segment = 2, .ns = 50 } } };
	const struct {
		int64_t until_ns;
		const char *names;
	} cases[] = { { 150, "" }, { 170, "a|x|" }, { 171, "a|x|b|" }, { 201, "a|x|b|c|" } };

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct collector *collector = collector_new();
		struct spool_range range = both;

		range.splits_by_arrival = true;
		range.steps = &steps;
		range.until_ns = &cases[i].until_ns;
		assert_int_equal(scan_segments(&collector->scan, &spool, range), 0);
		assert_text(buffer_str(&collector->names), str_of(cases[i].names));
		collector_free(collector);
	}
}

static void a_failure_of_the_caller_or_a_missing_segment_ends_it(void **state)
{
	struct spool_source spool = two_segments();
	struct collector *collector = collector_new();

	collector->result = -E2BIG;
	assert_int_equal(scan_segments(&collector->scan, &spool, both), -E2BIG);
	collector->result = 0;
	assert_int_equal(
		scan_segments(&collector->scan, &spool,
			      (struct spool_range){ .first_segment = 2, .last_segment = 4 }),
		-ENOENT);
	assert_text(buffer_str(&collector->names), STR("axb|ca|"));
	collector_free(collector);
}

static void a_damaged_file_is_read_up_to_the_damage_and_set_aside_on_request(void **state)
{
	struct spool_source spool = two_segments();

	store(1, STORE_SEGMENT, STR(INSTANT("a")),
	      STR("garbage that is a little longer than the header of a block"));
	for (int sets_aside = 0; sets_aside < 2; sets_aside++) {
		struct collector *collector = collector_new();

		spool = (struct spool_source){ spool.dir, .sets_damaged_aside = sets_aside };
		assert_int_equal(scan_segments(&collector->scan, &spool, both), 0);
		assert_text(buffer_str(&collector->names), STR("a|ca|"));
		assert_int_equal(spool.first_damaged, 1);
		assert_int_equal(!access(scratch_path("000001.segment.damaged"), F_OK), sets_aside);
		collector_free(collector);
	}
}

static void a_large_checkpoint_comes_in_parts_with_its_metadata_once(void **state)
{
	const size_t count = 2 * EVENT_BUFFER_FULL_BYTES / sizeof(struct event);
	struct spool_source spool = { .dir = scratch_dir() };
	struct collector *collector = collector_new();
	struct buffer json = { 0 }, metadata = { 0 };

	for (size_t i = 0; i < count; i++)
		buffer_append_str(&json, STR(INSTANT("a")));
	store(1, STORE_CHECKPOINT, buffer_str(&json), STR(""));
	metadata_append(&metadata, STR("key"), STR("value"));
	assert_int_equal(scan_checkpoint(&collector->scan, &spool, 1), 0);
	assert_int_equal(collector->names.len - collector->batch_count, count);
	assert_true(collector->largest_bytes <= EVENT_BUFFER_FULL_BYTES + sizeof(struct event));
	assert_text(buffer_str(&collector->metadata), buffer_str(&metadata));
	assert_int_equal(spool.first_damaged, 0);
	buffer_free(&json);
	buffer_free(&metadata);
	collector_free(collector);
}

static struct counts *counts_of(struct file_scan *files, struct str source)
{
	static struct counts counts;

	return &counts;
}

static void ignore_progress(struct file_scan *files, uint64_t done_bytes, uint64_t size_bytes)
{
}

static void the_same_scan_runs_over_a_file_and_the_spool(void **state)
{
	static const struct file_scan_ops ops = { .counts_of = counts_of,
						  .progress = ignore_progress };
	struct spool_source spool = two_segments();
	struct collector *collector = collector_new();
	struct saved_file file = { .path = scratch_path("saved.ndjson"), .fd = -1 };
	struct file_scan files;
	struct error error;

	collector->scan.wants = is_not_x;
	scratch_write(file.path, STR(INSTANT("f") INSTANT("x") INSTANT("g")));
	file_scan_init(&files, &collector->scan, scratch_dir(), &ops);
	assert_int_equal(scan_file(&files, &file, &error), 0);
	assert_int_equal(scan_segments(&collector->scan, &spool, both), 0);
	assert_text(buffer_str(&collector->names), STR("fg|ab|ca|"));

	collector->result = -E2BIG;
	assert_int_equal(scan_file(&files, &file, &error), -E2BIG);
	unlink(file.path);
	assert_int_equal(scan_file(&files, &file, &error), -ENOENT);
	assert_non_null(strstr(error.text, "saved.ndjson: No such file"));
	file_scan_free(&files);
	collector_free(collector);
}

static int open_in_scratch(void *context, uint64_t number, const char *kind)
{
	return store_open(scratch_dir(), number, kind);
}

static void a_window_outlasts_the_removal_of_its_segments(void **state)
{
	struct window_of_spool window = {
		.open = open_in_scratch, .last_segment = 2, .to_ns = 1000, .is_beside_cleanup = true
	};
	struct catalog catalog;
	struct source_counts counts = { 0 };
	struct timeline_options options = { .catalog = &catalog,
					    .source_counts = &counts,
					    .memory_bytes = 4 * MiB,
					    .scratch_dir = scratch_dir() };

	two_segments();
	catalog_init(&catalog);

	struct timeline *timeline = timeline_new(&options);

	assert_int_equal(window_find(&window), 0);
	store_remove_before(scratch_dir(), 3);
	assert_int_equal(window_load(&window, timeline, options), 0);
	assert_int_not_equal(interner_find_text(&catalog.tables[TABLE_TEXTS], STR("c")),
			     INTERNER_MISSING);
	window_free(&window);
	timeline_free(timeline);
	source_counts_free(&counts);
	catalog_free(&catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_wanted_events_enter_the_callers_catalog),
		TEST(a_scan_by_arrival_ends_on_the_present_clock),
		TEST(a_failure_of_the_caller_or_a_missing_segment_ends_it),
		TEST(a_damaged_file_is_read_up_to_the_damage_and_set_aside_on_request),
		TEST(a_large_checkpoint_comes_in_parts_with_its_metadata_once),
		TEST(the_same_scan_runs_over_a_file_and_the_spool),
		TEST(a_window_outlasts_the_removal_of_its_segments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
