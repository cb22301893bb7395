/* daemon/sources/tail/log_stream.h: hands a log's bytes from its worker to the loop. The loop
 * parses them into the intake, and stores the source offset in the same block.
 *
 * All functions but the last are for the worker. They do nothing once the registry is closed. */
#pragma once

#include "daemon/sources/tail/log_file.h"
#include "daemon/sources/tail/registry.h"

struct log_stream {
	/* Set by the owner. They point into the followed file. */
	struct claim *claim;
	struct tail_offset *resume_at;
	char *const *path, *const *matched_path;

	/* The worker may use these too. */
	bool is_open;
	bool is_replaying;           /* it reads earlier lines again, for the reader's tables */
	const struct reader *reader; /* NULL until the format is known */
	int64_t recorded_ns;         /* see struct origin */
	uid_t script_user;           /* see struct script_access */
	bool has_new_shift;          /* in `resume_at` */

	/* The loop's. */
	struct list link;
	struct stream stream;
	char *source, *shown_path;
};

/* Set `is_replaying` and `reader` first. `saved` is what that reader has saved, or empty. */
void log_stream_open(struct log_stream *log, const char *source, enum origin_clock clock,
		     struct str saved);
void log_stream_close(struct log_stream *log);
/* After `*path` has changed. */
void log_stream_rename(struct log_stream *log);

/* Parses the window's bytes, and advances the source offset unless it is replaying. It blocks on
 * the disk for the names of native functions. Returns 0, or -EAGAIN if the intake was full and
 * took nothing. */
int log_stream_feed(struct log_stream *log, struct log_window *window);
/* Counts a line that was cut short, emits what the reader held back, and stores `next` as the
 * source offset. The stream need not be open. */
void log_stream_finish(struct log_stream *log, const struct tail_offset *next);
void log_stream_drop_unfinished(struct log_stream *log);
/* Appends what a fresh reader needs to go on from the source offset. Returns 0, or -EAGAIN if that
 * is not possible now. */
int log_stream_save(struct log_stream *log, struct buffer *saved);

/* For the loop, just before it closes the registry. */
void log_streams_close_all(struct registry *registry);
