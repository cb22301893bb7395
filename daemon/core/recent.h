/* daemon/core/recent.h: tells `snapshot` and `top` where the recent past is.
 *
 * They ask for the spool's files one by one and do the work themselves, so it takes none of the
 * daemon's time or memory. */
#pragma once

#include "daemon/core/daemon.h"

/* The reply waits until all that has been read is in the spool. */
void recent_start(struct daemon *daemon, struct control_client *client);
/* Replies to those that need wait no longer. */
void recent_answer(struct daemon *daemon);
