/* A stream, through a host. A collector refuses a whole batch for one event that it thinks no
 * reader could have made, so it must accept all that a host does make.
 *
 * The input is as for a reader's target, and its first two bytes say where a segment ends. */
#include "lib/fleet/batch_sink.h"
#include "lib/pipeline/export.h"
#include "lib/read/stream.h"
#include "lib/timeline/sorter.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/fuzz/support/sink.h"

struct carried {
	struct event_consumer consumer;
	struct buffer events;
};

static void checkpoint(struct event_consumer *consumer, const struct event *event)
{
	buffer_append(&CONTAINER_OF(consumer, struct carried, consumer)->events, event,
		      event->size);
}

static void check_batch(struct batch_packer *packer, struct str bytes)
{
	uint64_t *count = packer->context;
	struct batch batch = { 0 };

	REQUIRE(batch_open(&batch, bytes) == 0 && batch.header.first == *count);
	*count += batch.header.count;
	batch_free(&batch);
}

static void forward(struct event_buffer *event_buffer, struct carried *carried)
{
	uint64_t count = 0;
	struct batch_sink writer;
	struct export_route route = { .sink = &writer.sink, .needs_ends = true };
	struct source_counts source_counts = { 0 };
	struct export_options options = { .catalog = event_buffer->catalog,
					  .source_counts = &source_counts,
					  .memory_bytes = SORTER_MIN_BYTES,
					  .scratch_dir = scratch_dir() };
	struct timeline *timeline =
		timeline_new(&(struct timeline_options){ .catalog = event_buffer->catalog,
							 .source_counts = &source_counts,
							 .memory_bytes = SORTER_MIN_BYTES,
							 .scratch_dir = scratch_dir(),
							 .now_ns = SINK_NOW_NS,
							 .checkpoint_out = &carried->consumer });

	batch_sink_init(&writer, (struct batch_header){ .host.name = "fuzz" }, check_batch, &count);
	timeline_add(timeline, buffer_str(&event_buffer->events));
	EACH_EVENT(event, buffer_str(&carried->events))
		timeline_add_carried(timeline, event);
	event_buffer->events.len = carried->events.len = 0;
	REQUIRE(timeline_close(timeline) == 0);
	REQUIRE(export_timeline(timeline, &route, 1, &options) == 0 && !route.error);
	buffer_free(&route.to_save);
	timeline_free(timeline);
	source_counts_free(&source_counts);
}

static void report(struct origin *origin, struct position position, const char *text)
{
}

static int feed(struct stream *stream, struct str text)
{
	static struct chunk chunk;

	memcpy(chunk.data, text.data, MIN(text.len, sizeof(chunk.data)));
	return text.len ? stream_feed(stream, &chunk, MIN(text.len, sizeof(chunk.data))) : 0;
}

void fuzz(struct str input)
{
	size_t low = take_byte(&input), high = take_byte(&input);
	struct str first = { input.data, (high << 8 | low) % (input.len + 1) };
	struct carried carried = { .consumer.put = checkpoint };
	struct counts counts = { 0 };
	struct catalog catalog;
	struct event_buffer event_buffer = { .catalog = &catalog };
	struct read_context context = { .event_buffer = &event_buffer,
					.max_event_bytes = 4 * MiB,
					.max_table_bytes = 12 * MiB,
					.live = true,
					.now_ns = SINK_NOW_NS,
					.monotonic_shift_ns = SINK_NOW_NS / 2 };
	struct stream stream = { .origin = { .context = &context,
					     .source = "fuzz",
					     .name_scope = "fuzz",
					     .default_pid = 1,
					     .counts = &counts,
					     .report = report } };

	catalog_init(&catalog);
	catalog.max_text_bytes = 16;
	origin_open(&stream.origin, "sender");
	if (!feed(&stream, first)) {
		forward(&event_buffer, &carried);
		feed(&stream, str_after(input, first.len));
	}
	stream_finish(&stream);
	stream_close(&stream);
	forward(&event_buffer, &carried);
	buffer_free(&carried.events);
	read_context_free(&context);
	event_buffer_free(&event_buffer);
	catalog_free(&catalog);
}
