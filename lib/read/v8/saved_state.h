/* lib/read/v8/saved_state.h: saves the state built from a log's earlier lines, so that those lines
 * can be deleted. */
#pragma once

#include "lib/read/v8/log.h"

void v8_save(const struct v8_log *log, struct buffer *out);
/* Into a log that has read nothing. */
void v8_restore(struct v8_log *log, const char *at);
