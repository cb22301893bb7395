/* daemon/outputs/otlp/left_queues.h: the queues that earlier outputs have left in the state
 * directory. It blocks on the disk. */
#pragma once

#include "daemon/config/config.h"
#include "daemon/queue/queue.h"

/* That of the output with this store_consumer_key(). */
struct queue_kind queue_kind_of(uint64_t key);

/* A queue is named after its address, so correcting an address would strand it. If just one output
 * is new and just one queue has lost its output, this gives that queue to that output. It warns of
 * any other that still has requests, and deletes the rest. */
void left_queues_adopt(const struct config *config, const struct output_config *settings);
/* Whether any queue may have requests that wait. */
bool left_queues_have_requests(const char *dir);
/* The highest number of a segment that has a queue file but is not in the spool, or 0. */
uint64_t left_queues_last_segment(const char *dir);
