/* lib/fleet/announcement_log.h: the trace ids that the fleet has announced, in the state directory.
 *
 * Each entry says in which segment it was taken, so a second pass over a segment decides the same.
 * Entries are spool blocks in numbered files, which are only appended to and are deleted whole. */
#pragma once

#include <stdint.h>

#include "lib/base/str.h"

/* The last message that has been read from the broker. Stored as it is. */
struct stream_position {
	int64_t created_ns; /* of the stream, whose numbers start again when it is made again */
	uint64_t sequence;
};

struct announced {
	uint64_t segment;
	struct stream_position position;
	int64_t arrival_ns;
	struct str ids;  /* an array of `struct trace_id` */
	uint64_t serial; /* set by reading; it is higher for each later entry, and never 0 */
};

/* A zeroed one is ready. It never appends to another process's file, whose end may be torn. */
struct announcement_log {
	uint64_t number, bytes;
	int64_t opened_ns;
};

/* Appends and syncs. Returns 0 or a negative errno. */
int announcement_log_append(struct announcement_log *log, const char *state_dir,
			    const struct announced *entry);
/* Deletes the files whose entries all came before `before_ns`, but not the last. */
void announcement_log_expire(const char *state_dir, int64_t before_ns);

typedef void announced_fn(void *context, const struct announced *entry);

/* Gives the whole entries after the one with this serial, in order. */
void announcement_log_read(const char *state_dir, uint64_t after_serial, announced_fn *take,
			   void *context);
/* Zeroed if the log is empty. */
struct stream_position announcement_log_position(const char *state_dir);
