/* daemon/queue/queue.h: the messages that wait on disk for one output, oldest first.
 *
 * One thread adds to the newest file, while another takes messages from the oldest. A file is
 * deleted once it is sent and a later one exists. So the newest always stays, and tells which
 * segments must not be added again. */
#pragma once

#include "daemon/base/state_dir.h"
#include "daemon/queue/queue_file.h"

struct queue_kind {
	char text[32];                 /* the `kind` of its files, for store.h */
	const char *messages, *events; /* what the log calls them */
};

struct queue_backlog {
	uint64_t bytes, event_count, segment_count;
	int64_t oldest_ns; /* 0 if no message waits */
};

struct queued_message {
	struct record record;
	struct buffer content; /* holds the body; the caller frees it */
	uint64_t file_id, offset;
	bool is_inherited; /* it was there when the queue was loaded */
};

/* It starts empty, with one reference. Any thread may call these seven, which never block on the
 * disk. */
struct queue *queue_new(struct queue_kind kind);
struct queue *queue_retain(struct queue *queue);
void queue_release(struct queue *queue);
const struct queue_kind *queue_kind(const struct queue *queue);
struct queue_backlog queue_backlog(struct queue *queue);
/* Events whose messages were found damaged or deleted. */
uint64_t queue_lost_events(struct queue *queue);
/* Ends a queue_wait(), or else the next one. */
void queue_wake(struct queue *queue);
/* Also ends when messages are committed. `until_ms` is on the monotonic clock, or 0 for never. */
void queue_wait(struct queue *queue, uint64_t until_ms);

/* The rest block on the disk. Those that return an int fail with a negative errno. */

/* Reads the files that are there, and drops what no record commits. The segments before `cursor`
 * have been through their passes. Call it before adding; it may be repeated if it fails. */
int queue_load(struct queue *queue, struct state_dir *dir, uint64_t cursor);

/* The highest number of a segment that has a file of this kind but is not in the spool, or 0. */
uint64_t queue_last_segment(const char *dir, const char *kind);
/* The size of the records in the files of this kind, of which some may have been sent. */
uint64_t queue_stored_bytes(const char *dir, const char *kind);

/* Whether all of the segment has been added. */
bool queue_has_segment(struct queue *queue, uint64_t segment);
/* The caller frees it. */
char *queue_path(const struct queue *queue, uint64_t segment);
/* Returns a descriptor of the segment's file, which is made if need be. Records go at `end`. */
int queue_open_file(struct queue *queue, uint64_t segment, uint64_t *end);
/* The newest file is now committed up to `end`, and any messages in it are synced. */
void queue_commit(struct queue *queue, uint64_t end, uint64_t event_count, bool has_ended);

/* Reads the oldest message. Returns 1, or 0 if there is none. */
int queue_peek(struct queue *queue, struct queued_message *message);
/* Removes the message that queue_peek() gave. */
void queue_pop(struct queue *queue, const struct queued_message *message);
