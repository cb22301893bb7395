/* daemon/outputs/otlp/queue_writer.h: encodes events as requests, and adds them to a queue.
 *
 * It blocks on the disk. Functions that return an int fail with a negative errno, after which the
 * writer must be closed; what it had not committed is dropped when it is opened again. */
#pragma once

#include "daemon/outputs/otlp/queue.h"
#include "lib/model/event_sink.h"
#include "lib/write/otlp/encoder.h"

/* A zeroed one is closed. */
struct queue_writer {
	struct event_sink sink; /* may be used any number of times before a commit */
	uint64_t segment;       /* 0 while it is closed */
	char *path;

	struct queue *queue;
	int fd, error;
	uint64_t end, span_count; /* the spans are not committed yet */
	bool has_synced_name;
	struct otlp_request_sink requests;
	const struct catalog *catalog;
	struct otlp_encoder *encoder;
	struct buffer packed, scratch;
};

int queue_writer_open(struct queue_writer *writer, struct queue *queue, uint64_t segment,
		      size_t max_request_bytes);
/* Calls `take` with each progress record in the file, and stops at its first failure. */
int queue_writer_replay(struct queue_writer *writer,
			int (*take)(void *context, struct str progress), void *context);
/* Appends a progress or an end record, and lets the requests before it be sent. */
int queue_writer_commit(struct queue_writer *writer, enum record_type type, struct str body);
void queue_writer_close(struct queue_writer *writer);
