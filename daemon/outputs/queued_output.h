/* daemon/outputs/queued_output.h: what the outputs to other machines share. Live steps and then the
 * pass add a segment's messages to a queue, from which a thread of the output sends them. */
#pragma once

#include "daemon/outputs/output.h"
#include "daemon/queue/queue_writer.h"
#include "lib/pipeline/live.h"

/* The first member of such a kind's own struct. */
struct queued_output {
	struct output output;
	struct queue *queue;
	bool is_loaded, is_stopped;

	/* For live steps and passes, which leave them open between the steps of one segment. */
	struct queue_writer writer;
	struct live *live;
	struct config *live_config; /* has the rules that `live` uses */
	struct config *held_config; /* the same, with a reference, which only the loop can take */
};

/* On the worker for passes. All record a failure in the delivery. */

/* False after a failure, and for a segment that an earlier process finished just before it crashed.
 */
bool queued_takes_segment(const struct delivery *delivery);
/* Whether it takes the segment and has room. A pass fails, and a live step waits, once the queue
 * has filled `backlog_bytes` or half of the disk's free space. */
bool queued_admits(struct delivery *delivery, int64_t backlog_bytes);
/* Opens `writer` after the last commit of the segment's file. Returns whether that worked. */
bool queued_open_segment(struct delivery *delivery);
/* Takes a live step, if the rules allow those. `sink` adds to `writer`; `announcer` may be NULL. */
void queued_step(struct delivery *delivery, uint64_t end_offset, struct event_sink *sink,
		 struct trace_announcer *announcer);
/* For an output_kind. The first takes the segment's last live step. */
void queued_admit(struct delivery *delivery, struct segment *segment);
void queued_finish(struct delivery *delivery, const struct export_route *route);

/* On the output's worker. `prepare` first adds the files that the queue is to take over, and
 * returns 0 or a negative errno. */
void queued_load(struct delivery *delivery, int (*prepare)(const struct delivery *delivery));
void queued_close(struct output *output);

/* On the loop. */
void queued_report(struct delivery *delivery);
void queued_stop(struct output *output);
