/* lib/read/chrome/systrace.h: the ftrace text in a document's "systemTraceEvents".
 *
 * Only what programs write to the trace marker is read: slices, instants and counters. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/map.h"

/* The kernel writes no more than a page. A longer line is cut here. */
#define SYSTRACE_MAX_LINE_BYTES 8192

/* Past this many threads, the processes of those seen so far are forgotten. */
#define SYSTRACE_MAX_THREADS 4096

/* A zeroed one is ready to use. */
struct systrace {
	struct map pid_of_tid; /* an end need not repeat the pid of its begin */
};

struct systrace_line {
	struct str raw; /* still escaped */
	const char *next;
	bool is_last;
};

/* `text` is inside the JSON string, and a NUL follows it. False if more text is needed. */
bool systrace_take_line(struct str text, bool last, struct systrace_line *line);
/* False for a comment or a blank line. */
bool systrace_is_event(struct str raw);
/* Appends the Chrome event that a line stands for. False if there is none. */
bool systrace_to_json(struct systrace *systrace, struct str raw, struct buffer *json);
void systrace_free(struct systrace *systrace);
