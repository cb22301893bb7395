/* daemon/base/log_queue.h: writes the log from a thread, so a stalled reader blocks nothing.
 *
 * Lines that do not fit in the queue are dropped, and a later line says how many. */
#pragma once

#include <stdint.h>

#include "lib/base/str.h"

/* Returns 0 or a negative errno. Until it is called, lines are written at once. */
int log_queue_start(void);
/* Waits for the queue to empty, unless standard error takes nothing for a second. Later lines are
 * then written at once. */
void log_queue_stop(void);

/* For any thread. */
void log_queue_write(struct str lines);
uint64_t log_queue_dropped_lines(void);
