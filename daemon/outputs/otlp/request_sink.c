#include "daemon/outputs/otlp/request_sink.h"

#include "lib/base/gzip.h"
#include "lib/model/pause.h"

static struct request_sink *sink_of(struct event_sink *sink)
{
	return CONTAINER_OF(sink, struct request_sink, sink);
}

static void add_request(struct otlp_request_sink *requests, struct str request, size_t span_count)
{
	struct request_sink *sink = CONTAINER_OF(requests, struct request_sink, requests);

	if (!sink->writer->error)
		gzip_pack(&sink->packed, request);
	queue_writer_add(
		sink->writer,
		(struct record_head){ RECORD_MESSAGE, (uint32_t)span_count, (uint32_t)request.len },
		buffer_str(&sink->packed));
}

static void begin(struct event_sink *base, const struct track_table *track_table)
{
	struct request_sink *sink = sink_of(base);

	sink->catalog = track_table->catalog;
	sink->encoder = otlp_encoder_new(track_table, &sink->requests);
}

static void put(struct event_sink *base, const struct event *event)
{
	struct request_sink *sink = sink_of(base);

	/* A back end would list each garbage collection as a trace. */
	if (span_context_of(event) || !event_is_pause(sink->catalog, event))
		otlp_encoder_put(sink->encoder, event);
}

static int end(struct event_sink *base)
{
	struct request_sink *sink = sink_of(base);

	otlp_encoder_finish(sink->encoder);
	buffer_free(&sink->packed);
	buffer_free(&sink->writer->scratch);
	return sink->writer->error;
}

void request_sink_init(struct request_sink *sink, struct queue_writer *writer,
		       size_t max_request_bytes)
{
	*sink = (struct request_sink){ .sink = { begin, put, end },
				       .writer = writer,
				       .requests = { max_request_bytes, add_request } };
}
