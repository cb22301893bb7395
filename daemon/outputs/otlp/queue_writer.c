#include "daemon/outputs/otlp/queue_writer.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/gzip.h"
#include "lib/model/pause.h"

static struct queue_writer *writer_of(struct event_sink *sink)
{
	return CONTAINER_OF(sink, struct queue_writer, sink);
}

static void append(struct queue_writer *writer, struct record_head head, struct str body)
{
	struct record record = { head, clock_ns(CLOCK_REALTIME), body, 0 };
	int64_t bytes = writer->error
				? writer->error
				: record_write(writer->fd, writer->end, &record, &writer->scratch);

	writer->error = (int)MIN(bytes, 0);
	writer->end += (uint64_t)MAX(bytes, 0);
	writer->span_count += head.span_count;
}

static void add_request(struct otlp_request_sink *sink, struct str request, size_t span_count)
{
	struct queue_writer *writer = CONTAINER_OF(sink, struct queue_writer, requests);

	if (!writer->error)
		gzip_pack(&writer->packed, request);
	append(writer,
	       (struct record_head){ RECORD_REQUEST, (uint32_t)span_count, (uint32_t)request.len },
	       buffer_str(&writer->packed));
}

static void begin(struct event_sink *sink, const struct track_table *track_table)
{
	struct queue_writer *writer = writer_of(sink);

	writer->catalog = track_table->catalog;
	writer->encoder = otlp_encoder_new(track_table, &writer->requests);
}

static void put(struct event_sink *sink, const struct event *event)
{
	struct queue_writer *writer = writer_of(sink);

	/* A back end would list each garbage collection as a trace. */
	if (span_context_of(event) || !event_is_pause(writer->catalog, event))
		otlp_encoder_put(writer->encoder, event);
}

static int end(struct event_sink *sink)
{
	struct queue_writer *writer = writer_of(sink);

	otlp_encoder_finish(writer->encoder);
	buffer_free(&writer->packed);
	buffer_free(&writer->scratch);
	return writer->error;
}

int queue_writer_open(struct queue_writer *writer, struct queue *queue, uint64_t segment,
		      size_t max_request_bytes)
{
	*writer = (struct queue_writer){ .sink = { begin, put, end },
					 .segment = segment,
					 .path = queue_path(queue, segment),
					 .queue = queue,
					 .requests = { max_request_bytes, add_request } };
	writer->fd = queue_open_file(queue, segment, &writer->end);
	return MIN(writer->fd, 0);
}

int queue_writer_replay(struct queue_writer *writer,
			int (*take)(void *context, struct str progress), void *context)
{
	struct record record;
	int err = 0;

	for (uint64_t offset = QUEUE_MARK_BYTES; offset < writer->end && !err;
	     offset += record.stored_bytes) {
		err = record_read(writer->fd, offset, writer->end, &record, NULL);
		if (!err && record.head.type == RECORD_PROGRESS &&
		    !(err = record_read(writer->fd, offset, writer->end, &record,
					&writer->scratch)))
			err = take(context, record.body);
	}
	return err;
}

/* A step that made no request needs no sync: if it is lost, it is taken again. */
int queue_writer_commit(struct queue_writer *writer, enum record_type type, struct str body)
{
	append(writer, (struct record_head){ .type = type }, body);
	buffer_free(&writer->scratch);
	if (!writer->error && writer->span_count && fdatasync(writer->fd) < 0)
		writer->error = -errno;
	if (!writer->error && writer->span_count && !writer->has_synced_name) {
		writer->error = file_sync_name(writer->path);
		writer->has_synced_name = true;
	}
	if (!writer->error)
		queue_commit(writer->queue, writer->end, writer->span_count, type == RECORD_END);
	writer->span_count = 0;
	return writer->error;
}

void queue_writer_close(struct queue_writer *writer)
{
	if (writer->segment && writer->fd >= 0)
		close(writer->fd);
	buffer_free(&writer->scratch);
	free(writer->path);
	*writer = (struct queue_writer){ 0 };
}
