/* daemon/core/flushes.h: the `traced flush` commands that wait for their reply.
 *
 * Each waits for the next rotation, and then for the files of all segments up to it. */
#pragma once

#include "daemon/control/server.h"
#include "daemon/outputs/scheduler.h"

/* `flushes` is the list of waiting commands. */
void flushes_add(struct list *flushes, struct control_client *client);
void flushes_note_rotation(struct list *flushes, uint64_t open_segment);
void flushes_note_file(struct list *flushes, const char *path);
void flushes_note_queued(struct list *flushes);
/* Replies to the flushes that are done. If `failure` is not NULL, the others fail with it. */
void flushes_answer(struct list *flushes, const struct scheduler *scheduler, const char *failure);
