/* A checkpoint tells each process's latest time before its segment. So the checkpoints are read
 * backwards until all reaches are covered, and only the segments from there on are read at all. */
#include "lib/pipeline/spool_past.h"

#include <errno.h>

#include "lib/base/alloc.h"
#include "lib/model/translator.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

/* One earlier file being read. Its processes have numbers of their own. */
struct earlier {
	const struct map *process_of_key; /* of the processes that have a reach */
	struct catalog catalog;
	struct block_file file;
	uint32_t *processes; /* 0 until looked up, then 1 + the present number or 1 */
	size_t capacity;
};

static void open_earlier(struct earlier *earlier, const struct spool_past *past, uint64_t number,
			 const char *kind)
{
	char *path = store_path(past->state_dir, number, kind);

	catalog_init(&earlier->catalog);
	block_file_open(&earlier->file, path, &earlier->catalog);
	free(path);
}

static int close_earlier(struct earlier *earlier)
{
	int err = block_file_close(&earlier->file);

	catalog_free(&earlier->catalog);
	free(earlier->processes);
	return err == -ENOENT ? 0 : err;
}

/* 0 if the event's process has no reach. */
static uint32_t present_process(struct earlier *earlier, const struct event *event)
{
	uint32_t process = catalog_process_of(&earlier->catalog, event->thread);

	ARRAY_RESERVE(earlier->processes, earlier->capacity, process + 1ul);
	if (!earlier->processes[process])
		earlier->processes[process] =
			1 + (uint32_t)map_get(earlier->process_of_key,
					      catalog_process_key(&earlier->catalog, process));
	return earlier->processes[process] - 1;
}

/* Sets `beyond` to the reaches that go back past the start of `segment`. Returns whether
 * any does. */
static bool look_backs_before(const struct spool_past *past, const struct map *process_of_key,
			      uint64_t segment, const struct time_range *look_backs,
			      struct time_range *beyond, size_t count)
{
	struct earlier checkpoint = { .process_of_key = process_of_key };
	struct block block;
	bool any = false;

	memset(beyond, 0, count * sizeof(*beyond));
	open_earlier(&checkpoint, past, store_checkpoint_for(past->state_dir, segment),
		     STORE_CHECKPOINT);
	while (block_file_next(&checkpoint.file, &block)) {
		EACH_EVENT(event, block.events) {
			uint32_t process = event->kind == EVENT_PROPERTY &&
							   event->property == PROPERTY_LATEST_NS
						   ? present_process(&checkpoint, event)
						   : 0;

			if (process && look_backs[process].start_ns <= event->number) {
				beyond[process] =
					(struct time_range){ true, look_backs[process].start_ns,
							     event->number };
				any = true;
			}
		}
	}
	close_earlier(&checkpoint);
	return any;
}

static int load_segment(const struct spool_past *past, const struct map *process_of_key,
			uint64_t number, const struct time_range *look_backs,
			struct timeline *timeline)
{
	struct earlier segment = { .process_of_key = process_of_key };
	struct translator translator = { .from = &segment.catalog, .to = past->catalog };
	struct buffer wanted = { 0 };
	struct block block;

	open_earlier(&segment, past, number, STORE_SEGMENT);
	while (block_file_next(&segment.file, &block)) {
		wanted.len = 0;
		EACH_EVENT(event, block.events) {
			const struct time_range *range =
				&look_backs[event->kind < EVENT_PROPERTY &&
							    event->kind != EVENT_COUNTER
						    ? present_process(&segment, event)
						    : 0];

			if (range->any && event->ts_ns >= range->start_ns &&
			    event->ts_ns <= range->end_ns)
				translate_event(&translator, event, &wanted);
		}
		timeline_add(timeline, buffer_str(&wanted));
	}
	buffer_free(&wanted);
	translator_free(&translator);
	return close_earlier(&segment);
}

static int load(struct past *base, struct time_range *look_backs, size_t count,
		struct timeline *timeline)
{
	const struct spool_past *past = CONTAINER_OF(base, struct spool_past, past);
	struct time_range *beyond = must_alloc(count * sizeof(*beyond));
	struct map process_of_key = { 0 };
	struct store_listing segments;
	int err = store_list(past->state_dir, STORE_SEGMENT, &segments);
	size_t end = 0;

	for (uint32_t i = 1; i < count; i++)
		if (look_backs[i].any)
			map_set(&process_of_key, catalog_process_key(past->catalog, i), i);
	while (end < segments.count && segments.numbers[end] < past->segment)
		end++;

	size_t first = end;

	while (look_backs_before(past, &process_of_key,
				 first < end ? segments.numbers[first] : past->segment, look_backs,
				 beyond, count) &&
	       first)
		first--;
	for (; first < end && !err; first++)
		err = load_segment(past, &process_of_key, segments.numbers[first], look_backs,
				   timeline);
	memcpy(look_backs, beyond, count * sizeof(*beyond));
	map_free(&process_of_key);
	free(segments.numbers);
	free(beyond);
	return err;
}

struct spool_past spool_past(const char *state_dir, uint64_t segment, struct catalog *catalog)
{
	return (struct spool_past){ { load }, state_dir, segment, catalog };
}
