/* daemon/sources/tail/tail_sender.h: decides which sender a tailed log's events belong to. */
#pragma once

#include "daemon/intake/source_offsets.h"
#include "daemon/sources/tail/tail_offset.h"

/* Sets the source offset's writer, pid, worker and sender. A worker's may come from another of
 * `source_offsets`. */
void tail_sender_identify(struct tail_offset *resume_at, int fd, const char *path,
			  const struct source_offsets *source_offsets);
