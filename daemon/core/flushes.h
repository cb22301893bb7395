/* daemon/core/flushes.h: the `traced flush` commands that wait for their reply.
 *
 * Each waits for the next rotation, and then for the files of all segments up to it. */
#pragma once

#include "daemon/core/daemon.h"

void flushes_start(struct daemon *daemon, struct control_client *client);
void flushes_see_rotation(struct daemon *daemon);
void flushes_add_file(struct daemon *daemon, const char *path);
void flushes_see_forwarding(struct daemon *daemon);
/* Replies to those that are done, or cannot be. */
void flushes_answer(struct daemon *daemon);
