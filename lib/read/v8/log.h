/* lib/read/v8/log.h: what is known of one v8.log, shared by the parts that read its records.
 *
 * Each `v8_read_` function takes a record's fields after its kind, and returns
 * false if they are malformed. */
#pragma once

#include "lib/read/v8/fields.h"
#include "lib/read/v8/natives.h"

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
	struct v8_callers *last_callers; /* NULL unless text is being read */
	struct map spaced_urls;          /* by hash */
	uint64_t builtins_start, builtins_end, code_range;
};

/* These three are in tick.c. */
bool v8_read_tick(struct v8_log *log, struct str fields);
/* Calls natives_prefetch() for the leaf of a tick that will be read later, and returns as it does.
 */
bool v8_prefetch_tick(struct v8_log *log, struct str fields);
/* Takes what comes before a tick's `ext`. `ns` is negative in the oldest logs, which have
 * no time. */
bool v8_take_tick_time(struct str *fields, uint64_t *pc, int64_t *ns);

/* Adds `prefix` and the unescaped text to the catalog, and returns its number. */
uint32_t v8_add_text(struct v8_log *log, const char *prefix, struct str escaped);
/* Counts and emits an event of the isolate's thread, or of its track of timers. */
void v8_emit(struct v8_log *log, struct event header, struct str args, bool is_timer);
