/* daemon/sources/tail/rotation.h: makes sure that each line is read once when a log is copied,
 * truncated or replaced.
 *
 * While a log has its content, that is read from the log and skipped in its copies. When the log is
 * truncated or deleted, reading continues in a copy, from the log's source offset. */
#pragma once

#include "daemon/sources/tail/file_table.h"

/* For an awake file that has changed. It may update `status`. Returns false if it must not be read
 * yet. */
bool rotation_follow(struct file_table *table, struct tailed_file *file, struct stat *status);
/* For a file that is gone. Returns whether a copy has replaced it, in which reading continues. */
bool rotation_pass_to_replacement(struct file_table *table, struct tailed_file *file);
