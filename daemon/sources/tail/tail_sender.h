/* daemon/sources/tail/tail_sender.h: decides which sender a tailed log's events belong to. */
#pragma once

#include "daemon/sources/tail/registry.h"

/* Sets the source offset's writer, pid, worker and sender. The log of a worker isolate may get them
 * from that of its main isolate. Blocks on the disk and /proc. */
void tail_sender_identify(struct tail_offset *resume_at, int fd, const char *path,
			  struct registry *registry);
/* Whose rights limit the reading of the scripts that a log names, or SCRIPT_ID_NONE. */
uid_t tail_sender_script_user(const struct tail_offset *resume_at, const struct stat *status);
