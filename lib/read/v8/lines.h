/* lib/read/v8/lines.h: lets the owner of a live v8.log look up native names for its reader.
 *
 * The reader stops at a tick that needs a name from the disk. It keeps that line, and reports all
 * of the text as used. The owner runs the queries, gives the answers, and feeds the unread text
 * again. Each wait costs two thread switches, so it also asks for names that the unread text will
 * need. `state` is that of v8_log_reader. */
#pragma once

#include "lib/read/v8/natives.h"

struct v8_wait {
	struct symbol_query queries[NATIVES_QUERIES_PER_WAIT];
	size_t query_count;
	size_t line_bytes;   /* of the tick that waits */
	size_t unread_bytes; /* that followed it in the text */
};

/* False if the reader is not waiting. Otherwise v8_wait_free() must follow. */
bool v8_lines_get_wait(const void *state, struct v8_wait *wait);
void v8_lines_answer(void *state, const struct v8_wait *wait);
/* Answers the queries. Blocks on the disk. */
void v8_wait_run(struct v8_wait *wait);
void v8_wait_free(struct v8_wait *wait);
