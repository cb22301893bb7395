#include "daemon/queue/queue_writer.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"

void queue_writer_add(struct queue_writer *writer, struct record_head head, struct str body)
{
	struct record record = { head, clock_ns(CLOCK_REALTIME), body, 0 };
	int64_t bytes = writer->error
				? writer->error
				: record_write(writer->fd, writer->end, &record, &writer->scratch);

	writer->error = (int)MIN(bytes, 0);
	writer->end += (uint64_t)MAX(bytes, 0);
	writer->event_count += head.event_count;
}

int queue_writer_open(struct queue_writer *writer, struct queue *queue, uint64_t segment)
{
	*writer = (struct queue_writer){ .segment = segment,
					 .path = queue_path(queue, segment),
					 .queue = queue };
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
		writer->committed_count += record.head.event_count;
		if (!err && record.head.type == RECORD_PROGRESS &&
		    !(err = record_read(writer->fd, offset, writer->end, &record,
					&writer->scratch)))
			err = take(context, record.body);
	}
	return err;
}

/* A step that made no message needs no sync: if it is lost, it is taken again. */
int queue_writer_commit(struct queue_writer *writer, enum record_type type, struct str body)
{
	queue_writer_add(writer, (struct record_head){ .type = type }, body);
	buffer_free(&writer->scratch);
	if (!writer->error && writer->event_count && fdatasync(writer->fd) < 0)
		writer->error = -errno;
	if (!writer->error && writer->event_count && !writer->has_synced_name) {
		writer->error = file_sync_name(writer->path);
		writer->has_synced_name = true;
	}
	if (!writer->error)
		queue_commit(writer->queue, writer->end, writer->event_count, type == RECORD_END);
	writer->committed_count += writer->event_count;
	writer->event_count = 0;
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
