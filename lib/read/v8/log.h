/* lib/read/v8/log.h: what is known of one v8.log, shared by the parts that read its records.
 *
 * Each `v8_read_` function takes a record's fields after its kind, and returns
 * false if they are malformed. */
#pragma once

#include "lib/read/v8/fields.h"
#include "lib/read/v8/natives.h"

/* V8 cuts a stack at 255 frames; inlining and the state add to it. */
#define V8_MAX_FRAMES 1024

#define V8_BYTES_PER_URL 64

struct v8_log {
	struct origin *origin;
	int64_t major, minor; /* 0 in logs from before 2015 */
	int64_t interval_ns;
	uint64_t tick_count;
	struct buffer labels, program;
	uint32_t described_generation;

	struct code_map code;
	struct natives natives;
	struct map spaced_urls; /* by hash */
	uint64_t builtins_start, builtins_end, code_range;
};

/* Whether a code-creation record lacks its end, so that its name must go on in the next line. */
bool v8_code_creation_is_open(struct str fields);
bool v8_read_code_creation(struct v8_log *log, struct str fields);
bool v8_read_source_info(struct v8_log *log, struct str fields);
bool v8_read_script_source(struct v8_log *log, struct str fields);
bool v8_read_tick(struct v8_log *log, struct str fields);
/* Takes what comes before a tick's `ext`. `ns` is negative in the oldest logs, which have
 * no time. */
bool v8_take_tick_time(struct str *fields, uint64_t *pc, int64_t *ns);

/* Counts and emits an event of the isolate's thread, or of its track of timers. */
void v8_emit(struct v8_log *log, struct event header, struct str args, bool is_timer);

void v8_save(const struct v8_log *log, struct buffer *out);
/* Into a log that has read nothing. */
void v8_restore(struct v8_log *log, const char *at);

/* Reads one record of any kind. False if it is malformed. */
bool v8_read_record(struct v8_log *log, struct str line);
/* Whether the line starts with a kind of record that V8 writes. */
bool v8_is_record(struct str line);
/* Whether only the start of such a line is of any use. */
bool v8_is_bulk_record(struct str line);
/* The time of a record that has one. */
bool v8_record_time(struct str line, int64_t *ns);
