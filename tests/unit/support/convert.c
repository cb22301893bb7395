#include "tests/unit/support/convert.h"

#include "tests/unit/support/scratch.h"
#include "tests/unit/support/test.h"

void counts_add_source_counts(struct counts *counts, const struct source_counts *source_counts)
{
	for (size_t i = 0; i < source_counts->count; i++)
		counts_add(counts, &source_counts->rows[i].counts);
}

void assert_counts_add_up(const struct counts *counts)
{
	assert_int_equal(counts->received, counts->written +
						   counts_of_class(counts, CLASS_FILTERED) +
						   counts_of_class(counts, CLASS_REJECTED));
}

void convert(struct feed *feed, struct export_route route, size_t memory_bytes)
{
	struct source_counts source_counts = { 0 };
	struct timeline *timeline =
		timeline_new(&(struct timeline_options){ .catalog = &feed->catalog,
							 .source_counts = &source_counts,
							 .memory_bytes = memory_bytes,
							 .scratch_dir = scratch_dir() });
	struct export_options options = { .source_counts = &source_counts,
					  .memory_bytes = memory_bytes,
					  .scratch_dir = scratch_dir(),
					  .mode = 0600 };

	timeline_add(timeline, buffer_str(&feed->event_buffer.events));
	assert_int_equal(timeline_close(timeline), 0);
	assert_int_equal(export_timeline(timeline, &route, 1, &options), 0);
	assert_int_equal(route.error, 0);
	counts_add_source_counts(&feed->counts, &source_counts);
	assert_counts_add_up(&feed->counts);
	timeline_free(timeline);
	source_counts_free(&source_counts);
}
