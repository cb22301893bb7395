/* What is open at the start is found as at a rotation: the part of the segment that lies before
 * the window is closed in a timeline of its own, which hands on its checkpoint. */
#include "lib/pipeline/window.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/model/translator.h"
#include "lib/pipeline/segment.h"
#include "lib/spool/block_file.h"
#include "lib/spool/store.h"

struct loading {
	struct window_of_spool *window;
	struct catalog *catalog;
	struct timeline *timeline;

	struct timeline *lead_in; /* until the window starts */
	struct source_counts lead_in_source_counts;
	struct event_consumer from_lead_in;
	struct buffer open_begins; /* innermost first */
	struct buffer copies;
};

static int read_start(int fd, int64_t *start_ns)
{
	struct block_file file;
	struct block block;

	block_file_adopt(&file, dup(fd), NULL);
	while (!*start_ns && block_file_next(&file, &block))
		*start_ns = block.arrival_ns;
	return block_file_close(&file);
}

void window_free(struct window_of_spool *window)
{
	if (window->first_segment_fd > 0)
		close(window->first_segment_fd);
	if (window->first_checkpoint_fd > 0)
		close(window->first_checkpoint_fd);
	window->first_segment_fd = window->first_checkpoint_fd = 0;
}

/* A segment has a checkpoint only once the one before is finished; until then that one is read too.
 */
int window_find(struct window_of_spool *window)
{
	int err = 0;

	window->kept_since_ns = INT64_MAX;
	window->first_segment = window->last_segment + 1;
	while (!err && window->first_segment > 1 &&
	       (window->kept_since_ns >= window->from_ns || window->first_checkpoint_fd < 0)) {
		int fd = window->open(window->context, window->first_segment - 1, STORE_SEGMENT);
		int64_t start_ns = 0;

		if (fd < 0) {
			err = fd;
			break;
		}
		window_free(window);
		window->first_segment_fd = fd;
		window->first_checkpoint_fd =
			window->open(window->context, --window->first_segment, STORE_CHECKPOINT);
		err = read_start(fd, &start_ns);
		if (start_ns)
			window->kept_since_ns =
				start_ns + clock_steps_since(&window->steps, window->first_segment);
	}
	if (window->kept_since_ns == INT64_MAX)
		window->kept_since_ns = window->to_ns;
	return err == -ENOENT ? 0 : err;
}

static void take_carried(struct event_consumer *consumer, const struct event *event)
{
	struct loading *loading = CONTAINER_OF(consumer, struct loading, from_lead_in);

	if (event->kind == EVENT_BEGIN)
		buffer_append(&loading->open_begins, event, event->size);
	else if (event->kind == EVENT_PROPERTY && event->property != PROPERTY_LATEST_NS)
		timeline_add_carried(loading->timeline, event);
}

/* Outermost first, as they came. */
static void add_open_begins(struct loading *loading)
{
	struct str begins = buffer_str(&loading->open_begins);
	const struct event **stack = must_alloc(begins.len / sizeof(struct event) * sizeof(void *));
	size_t count = 0;

	EACH_EVENT(begin, begins)
		stack[count++] = begin;
	loading->copies.len = 0;
	while (count--) {
		struct event_extras extras = event_extras(stack[count]);
		struct event header = *stack[count];

		if (loading->window->earlier != EARLIER_AS_PIECE)
			header.ts_ns = extras.began_ns;
		if (loading->window->earlier == EARLIER_WHOLE)
			header.flags &= (uint16_t)~EVENT_CONTINUED;
		event_append(&loading->copies, &header, event_args(stack[count]), &extras);
	}
	timeline_add(loading->timeline, buffer_str(&loading->copies));
	free(stack);
}

static int end_lead_in(struct loading *loading)
{
	struct block_file checkpoint;
	struct catalog catalog;

	if (!loading->lead_in)
		return 0;
	catalog_init(&catalog);
	block_file_adopt(&checkpoint,
			 loading->window->first_checkpoint_fd > 0
				 ? dup(loading->window->first_checkpoint_fd)
				 : -ENOENT,
			 &catalog);
	segment_read_checkpoint(&checkpoint, loading->catalog, loading->lead_in, NULL);
	block_file_close(&checkpoint);
	catalog_free(&catalog);

	int err = timeline_close(loading->lead_in);

	timeline_free(loading->lead_in);
	loading->lead_in = NULL;
	add_open_begins(loading);
	return err;
}

static int add_arrivals(struct loading *loading, struct translator *translator, struct str events,
			int64_t arrival_ns)
{
	const struct window_of_spool *window = loading->window;
	/* Once the window has started it goes on, even if the clock was set back. */
	bool is_before = loading->lead_in && arrival_ns < window->from_ns;
	int err = is_before ? 0 : end_lead_in(loading);

	loading->copies.len = 0;
	EACH_EVENT(event, events) {
		if (is_before && event->kind != EVENT_BEGIN && event->kind != EVENT_END &&
		    event->kind != EVENT_PROPERTY)
			continue;

		struct event *copy = translate_event(translator, event, &loading->copies);

		if (arrival_ns < window->counted_until_ns)
			copy->count = 0;
	}
	if (is_before)
		timeline_set_arrival(loading->lead_in, arrival_ns);
	timeline_add(is_before ? loading->lead_in : loading->timeline,
		     buffer_str(&loading->copies));
	if (window->max_catalog_bytes &&
	    catalog_memory_bytes(loading->catalog) > window->max_catalog_bytes)
		return -E2BIG;
	return err;
}

/* Sets `is_over` on reaching the end of the window. */
static int load_segment(struct loading *loading, uint64_t segment, bool *is_over)
{
	struct window_of_spool *window = loading->window;
	struct catalog catalog;
	struct translator translator = { .from = &catalog, .to = loading->catalog };
	struct block_file file;
	struct block block;
	int64_t step_ns = clock_steps_since(&window->steps, segment);
	int err = 0;

	catalog_init(&catalog);
	block_file_adopt(&file,
			 segment == window->first_segment
				 ? dup(window->first_segment_fd)
				 : window->open(window->context, segment, STORE_SEGMENT),
			 &catalog);
	while (!err && !*is_over && block_file_next(&file, &block)) {
		struct arrivals arrivals = block_arrivals(&block);
		struct str events;

		for (int64_t ns; !err && !*is_over && arrivals_take(&arrivals, &events, &ns);)
			if (!(*is_over = ns + step_ns >= window->to_ns))
				err = add_arrivals(loading, &translator, events, ns + step_ns);
	}
	/* The last may be in the middle of a write. */
	window->is_damaged |= file.damaged && segment != window->last_segment;
	translator_free(&translator);
	catalog_free(&catalog);

	int file_err = block_file_close(&file);

	return err ? err : file_err;
}

int window_load(struct window_of_spool *window, struct timeline *timeline,
		struct timeline_options options)
{
	struct loading loading = {
		.window = window,
		.catalog = options.catalog,
		.timeline = timeline,
		.from_lead_in = { take_carried },
	};
	bool is_over = false;
	int err = 0;

	options.source_counts = &loading.lead_in_source_counts;
	options.checkpoint_out = &loading.from_lead_in;
	options.now_ns = window->kept_since_ns;
	loading.lead_in = timeline_new(&options);
	for (uint64_t segment = window->first_segment;
	     segment <= window->last_segment && !err && !is_over; segment++)
		err = load_segment(&loading, segment, &is_over);

	int lead_in_err = end_lead_in(&loading);

	source_counts_free(&loading.lead_in_source_counts);
	buffer_free(&loading.open_begins);
	buffer_free(&loading.copies);
	return err ? err : lead_in_err;
}
