/* daemon/outputs/otlp/request_sink.h: encodes events as gzipped requests, for a queue. */
#pragma once

#include "daemon/queue/queue_writer.h"
#include "lib/model/event_sink.h"
#include "lib/write/otlp/encoder.h"

struct request_sink {
	struct event_sink sink;
	struct queue_writer *writer;
	struct otlp_request_sink requests;
	const struct catalog *catalog;
	struct otlp_encoder *encoder;
	struct buffer packed;
};

/* It holds nothing before its sink's `begin` or after its `end`. */
void request_sink_init(struct request_sink *sink, struct queue_writer *writer,
		       size_t max_request_bytes);
