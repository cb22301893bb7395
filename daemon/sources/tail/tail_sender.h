/* daemon/sources/tail/tail_sender.h: decides which sender a tailed log's events belong to. */
#pragma once

#include "daemon/intake/marks.h"
#include "daemon/sources/tail/tail_mark.h"

/* Sets the mark's writer, pid, worker and sender. A worker's may come from another of `marks`. */
void tail_sender_identify(struct tail_mark *mark, int fd, const char *path,
			  const struct marks *marks);
