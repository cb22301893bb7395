/* daemon/core/left_spool.h: finishes a spool that the state directory has moved away from.
 *
 * The state follows the first output, so after a crash the next start may look elsewhere. Both
 * functions that finish take over their `config`, wait for a child process, and so come before the
 * daemon starts. A spool that is in use, or has nothing unfinished, is left alone. */
#pragma once

#include "daemon/config/config.h"

/* Finishes the spool of `config` if that has the outputs that it was left by. */
void left_spool_finish(struct config *config);

bool left_spool_is_linked(const char *state_dir);
/* Finishes the spool that the state directory of `config` has a link to, into the outputs of that.
 */
void left_spool_finish_linked(struct config *config);
