/* daemon/intake/intake.h: where all sources' events meet: it cuts them into blocks and segments.
 *
 * A source reads into `chunk` and brackets its use of a stream with intake_begin() and
 * intake_end(). All in between, source offsets too, goes into one block. While the intake is full,
 * a source must wait. */
#pragma once

#include "daemon/base/log.h"
#include "daemon/base/totals.h"
#include "daemon/config/config.h"
#include "daemon/intake/heartbeats.h"
#include "daemon/intake/source_offsets.h"
#include "daemon/intake/spooler.h"
#include "daemon/requests/arrival_counter.h"
#include "lib/read/stream.h"
#include "lib/redact/rule_redactor.h"
#include "lib/spool/block.h"
#include "lib/spool/clock_steps.h"

/* The longest an event waits in memory. */
#define INTAKE_FLUSH_MS 200

/* Something a source waits for. Its link is initialised by the source, and removed if it closes. */
struct intake_waiter {
	struct list link;
	void (*wake)(struct intake_waiter *waiter);
	bool is_frequent; /* it waits for the disk after every few hundred events */
	uint64_t block_count;
};

struct intake {
	const struct config *config;
	struct totals *totals;
	struct tail *tail;                          /* sets itself, for `reading.sender_of_log` */
	struct local_processes *local_processes;    /* likewise, for `reading.sender_of_process` */
	void (*on_progress)(struct intake *intake); /* the spooler has moved on, or failed to */

	struct memory_shares shares;
	struct read_context reading; /* connections set its limits, by how many they are */
	size_t stream_connection_count, otlp_connection_count; /* see sender_limits.h */
	struct catalog catalog;
	struct rule_redactor rule_redactor;
	struct event_buffer event_buffer;
	struct chunk *chunk;
	struct log_limit input_log;
	struct arrival_counter arrival_counter;

	struct spooler spooler;
	struct source_offsets source_offsets; /* a change is written with the next block */
	struct block_chain chain;
	struct buffer head;
	uint64_t segment, segment_bytes;
	bool segment_has_events;
	/* The owner sets the first. Later segments than the second have no spans for live steps. */
	bool has_live_outputs;
	uint64_t last_span_segment;
	struct map unlisted_sources; /* of this segment: those that the totals has no row for */
	uint64_t sync_asked_count;   /* blocks that are synced or about to be */
	struct clock_steps steps;
	int64_t boot_shift_ns; /* wall clock minus the time since boot, as last seen */
	int64_t block_arrival_ns;
	struct buffer arrivals; /* of the event buffer */
	struct arrival last_arrival;
	uint64_t max_segment_bytes;
	uint64_t closed_bytes; /* of earlier segments that some output has yet to finish */
	uv_timer_t flush_timer, rotate_timer;
	struct list waiting_for_room, waiting_for_disk;

	bool has_heartbeats;
	struct list connected; /* of struct connected_processes */
	uv_timer_t heartbeat_timer, match_timer;
};

/* Set `config`, `totals`, `on_progress`, `source_offsets`, `segment`, `segment_bytes` and
 * `arrival_counter.requests` first. */
void intake_init(struct intake *intake, uv_loop_t *loop, struct state_dir *dir,
		 struct spool_position last);
/* Writes the first block, which has the source offsets. Returns whether an earlier process left
 * segments: those can be finished and removed once that block is synced. */
bool intake_start(struct intake *intake);
/* Closes the segment, and goes on by `config`. */
void intake_configure(struct intake *intake, const struct config *config);
void intake_close(struct intake *intake);

/* Fills in what the origins of all live sources have in common. */
void intake_adopt(struct intake *intake, struct origin *origin, const char *source);
/* Brings `reading.now_ns` and `steps` up to date. Not between the next two. */
void intake_read_clocks(struct intake *intake);
void intake_begin(struct intake *intake);
void intake_end(struct intake *intake);
/* Call before intake_end() for a sender that stays connected. Its events start at `offset` in the
 * event buffer. */
void intake_note_connected(struct intake *intake, struct connected_processes *processes,
			   size_t offset);
/* An open slice will be old enough to match at this wall time. If no segment is filling by then,
 * one with only heartbeats is closed, so that the rules run. */
void intake_expect_match(struct intake *intake, int64_t at_ns);

bool intake_is_full(const struct intake *intake);
/* Past that there is a little more room, for senders that send little. */
bool intake_is_overfull(const struct intake *intake);
void intake_wait_for_room(struct intake *intake, struct intake_waiter *waiter);
/* Wakes it, perhaps at once, when all that has been read so far would survive a power cut. */
void intake_wait_for_disk(struct intake *intake, struct intake_waiter *waiter);

/* Sends what has been read so far on its way to the spool. */
void intake_flush(struct intake *intake);
/* Writes and syncs a block even if there is no event, for the sake of the source offsets. */
void intake_save_offsets(struct intake *intake);
/* Closes the segment, unless it has no events. */
void intake_rotate(struct intake *intake);
/* The files of a segment of this size did not fit on their disk. It lasts until a reload. */
void intake_shrink_segments(struct intake *intake, uint64_t too_many_bytes);
/* Segments of this size have been finished by all outputs. */
void intake_release(struct intake *intake, uint64_t bytes);
