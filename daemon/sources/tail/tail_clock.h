/* daemon/sources/tail/tail_clock.h: estimates when a log's own clock started, which the log does
 * not record. */
#pragma once

#include "daemon/sources/tail/tail_offset.h"
#include "lib/read/stream.h"

/* Sets or improves the source offset's shift from the end of the file, which it reads through
 * `chunk`. Returns whether the shift changed. */
bool tail_clock_update(struct tail_offset *resume_at, int fd, const struct stat *status,
		       const struct reader *reader, struct chunk *chunk);
