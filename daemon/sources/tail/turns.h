/* daemon/sources/tail/turns.h: reads the files of a table in turn, a chunk at a time. For the
 * worker. */
#pragma once

#include "daemon/sources/tail/file_table.h"

/* Gives a turn to each file that is awake, to see whether it has grown. */
void turns_poll(struct file_table *table);
/* Reads until no file has more, the intake is full, or a few chunks have been read. Returns whether
 * it read anything. */
bool turns_take(struct file_table *table);
