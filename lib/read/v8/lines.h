/* lib/read/v8/lines.h: lets the owner of a live v8.log look up native names for its reader.
 *
 * The reader stops at a tick that needs a name from the disk. It keeps that line, and reports all
 * of the text as used. The owner runs the query, gives the answer, and feeds the unread text again.
 * `state` is that of v8_log_reader. */
#pragma once

#include "lib/read/v8/symbols.h"

struct v8_wait {
	struct symbol_query query; /* the caller frees it */
	size_t line_bytes;         /* of the tick that waits */
	size_t unread_bytes;       /* that followed it in the text */
};

/* False if the reader is not waiting. */
bool v8_lines_get_wait(const void *state, struct v8_wait *wait);
void v8_lines_answer(void *state, const struct symbol_query *query);
