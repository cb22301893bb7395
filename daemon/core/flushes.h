/* daemon/core/flushes.h: the `traced flush` commands that wait for their reply.
 *
 * Each waits for the next rotation, and then for the files of all segments up to it. */
#pragma once

#include "daemon/control/server.h"
#include "daemon/outputs/scheduler.h"

/* `flushes` is a list of them. */
void flushes_add(struct list *flushes, struct control_client *client);
void flushes_see_rotation(struct list *flushes, uint64_t open_segment);
void flushes_see_file(struct list *flushes, const char *path);
void flushes_see_queued(struct list *flushes);
/* Replies to those that are done. Unless `failure` is NULL, the others get that. */
void flushes_answer(struct list *flushes, const struct scheduler *scheduler, const char *failure);
