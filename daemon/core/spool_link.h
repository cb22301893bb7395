/* daemon/core/spool_link.h: tells the next start where this process keeps its spool.
 *
 * By default the state directory is inside the first output, but it moves only at a restart. So
 * after a reload that moves the output, the directory that the next start will use gets a link to
 * the one in use. All of these block on the disk. */
#pragma once

#include <stdbool.h>

#include "lib/base/map.h"

#define SPOOL_LINK_PATH "%s/previous"

/* Removes any earlier link, and makes one if the directories differ. `*link` is its path. */
void spool_link_make(char **link, const char *next_state_dir, const char *state_dir);
/* At exit: removes the link unless the spool has unwritten events, and frees `link`. */
void spool_link_settle(char *link, const char *state_dir);
/* Whether any of these cursors has events ahead of it, or batches wait for a broker. */
bool spool_is_unfinished(const char *dir, const struct map *cursors);
