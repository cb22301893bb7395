/* daemon/core/left_spool.h: finishes a spool that the state directory has moved away from.
 *
 * By default the state directory is inside the first output, so after a crash the next start may
 * look elsewhere. Both functions that finish take over their `config`, wait for a child process,
 * and so come before the daemon starts. A spool that is in use, or has nothing unfinished, is left
 * alone. */
#pragma once

#include "daemon/config/config.h"

/* Finishes the spool of `config`, if its saved cursors are for exactly the outputs of `config`. */
void left_spool_finish(struct config *config);

bool left_spool_is_linked(const char *state_dir);
/* Writes the spool that the state directory links to into the outputs of `config`. */
void left_spool_finish_linked(struct config *config);
