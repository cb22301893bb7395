#include "tests/unit/support/feed.h"

#include "tests/unit/support/dump.h"
#include "tests/unit/support/test.h"

static void report(struct origin *origin, struct position position, const char *text)
{
	buffer_format(&CONTAINER_OF(origin, struct feed, stream.origin)->reports, "%s %s\n",
		      position_text(position).text, text);
}

struct feed *feed_new(void)
{
	struct feed *feed = must_alloc(sizeof(*feed));

	catalog_init(&feed->catalog);
	feed->event_buffer.catalog = &feed->catalog;
	feed->context = (struct read_context){ .event_buffer = &feed->event_buffer,
					       .max_event_bytes = 4 * MiB,
					       .max_table_bytes = 4 * MiB };
	feed->stream.origin = (struct origin){ .context = &feed->context,
					       .source = "test",
					       .name_scope = "test",
					       .default_pid = 1,
					       .counts = &feed->counts,
					       .report = report };
	origin_open(&feed->stream.origin, "sender");
	return feed;
}

void feed_bytes(struct feed *feed, struct str bytes)
{
	/* Shared, as in the daemon, so it holds stale text that a reader must not see. */
	static struct chunk chunk;

	while (bytes.len && !feed->error) {
		size_t len = MIN(bytes.len, sizeof(chunk.data));

		memcpy(chunk.data, bytes.data, len);
		feed->error = stream_feed(&feed->stream, &chunk, len);
		bytes = str_after(bytes, len);
	}
}

void feed_finish(struct feed *feed, struct str last_bytes)
{
	feed_bytes(feed, last_bytes);
	if (!feed->error)
		feed->error = stream_finish(&feed->stream);
}

struct feed *feed_of(struct str input)
{
	struct feed *feed = feed_new();

	feed_finish(feed, input);
	return feed;
}

void feed_free(struct feed *feed)
{
	stream_close(&feed->stream);
	read_context_free(&feed->context);
	event_buffer_free(&feed->event_buffer);
	catalog_free(&feed->catalog);
	buffer_free(&feed->reports);
	buffer_free(&feed->text);
	free(feed);
}

static void dump_name(struct buffer *out, const struct catalog *catalog, const struct event *event)
{
	if (event->kind != EVENT_SAMPLE)
		buffer_format(out, "%.*s ", STR_ARG(catalog_text(catalog, event->name)));
}

static struct str dump_each(struct feed *feed, __typeof__(dump_event) *dump)
{
	struct str events = buffer_str(&feed->event_buffer.events);

	feed->text.len = 0;
	EACH_EVENT(event, events) {
		if (event->kind != EVENT_LOSS)
			dump(&feed->text, &feed->catalog, event);
	}
	return buffer_str(&feed->text);
}

struct str feed_names(struct feed *feed)
{
	return dump_each(feed, dump_name);
}

struct str feed_events(struct feed *feed)
{
	return dump_each(feed, dump_event);
}

struct str feed_outcome(struct feed *feed)
{
	struct str events = buffer_str(&feed->event_buffer.events);
	int64_t lost = 0;

	/* Markers are made once a chunk, so only their sum is promised. */
	EACH_EVENT(event, events) {
		lost += event->kind == EVENT_LOSS ? event->number : 0;
	}
	feed_events(feed);
	buffer_append_str(&feed->text, buffer_str(&feed->reports));
	buffer_format(&feed->text, "error=%d lost=%" PRId64 " received=%" PRIu64, feed->error, lost,
		      feed->counts.received);
	for (enum reason reason = 0; reason < REASON_COUNT; reason++)
		if (feed->counts.reasons[reason])
			buffer_format(&feed->text, " %s=%" PRIu64, reason_info(reason)->name,
				      feed->counts.reasons[reason]);
	return buffer_str(&feed->text);
}
