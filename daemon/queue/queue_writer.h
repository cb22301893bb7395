/* daemon/queue/queue_writer.h: adds one segment's messages to a queue.
 *
 * It blocks on the disk. Functions that return an int fail with a negative errno, after which the
 * writer must be closed; what it had not committed is dropped when it is opened again. */
#pragma once

#include "daemon/queue/queue.h"

/* A zeroed one is closed. */
struct queue_writer {
	uint64_t segment; /* 0 while it is closed */
	char *path;
	uint64_t committed_count; /* events in the file, once it has been replayed */
	int error;

	struct queue *queue;
	int fd;
	uint64_t end, event_count; /* the events are not committed yet */
	bool has_synced_name;
	struct buffer scratch;
};

int queue_writer_open(struct queue_writer *writer, struct queue *queue, uint64_t segment);
/* Calls `take` with each progress record in the file, and stops at its first failure. */
int queue_writer_replay(struct queue_writer *writer,
			int (*take)(void *context, struct str progress), void *context);
/* A failure shows in `error`. */
void queue_writer_add(struct queue_writer *writer, struct record_head head, struct str body);
/* Appends a progress or an end record, and lets the messages before it be sent. */
int queue_writer_commit(struct queue_writer *writer, enum record_type type, struct str body);
void queue_writer_close(struct queue_writer *writer);
