/* daemon/core/left_spool.h: finishes a spool that the state directory has moved away from.
 *
 * The state follows the first output, so after a crash the next start may look elsewhere. Both
 * functions that finish take over their `config`, wait for a child process, and so come before the
 * daemon starts. A spool that is in use, or has nothing unfinished, is left alone. */
#pragma once

#include "daemon/config/config.h"

/* Finishes the spool of `config` if that has the outputs that it was left by. */
void left_spool_finish(struct config *config);

/* Notes in the state directory that the next start will use where this process has its own, if
 * they differ. `*note` is the path of the note, and any earlier one is removed. */
void left_spool_note(char **note, const char *next_state_dir, const char *state_dir);
/* At the end: removes the note unless something is left, and frees its path. */
void left_spool_settle_note(char *note, const char *state_dir);
bool left_spool_is_noted(const char *state_dir);
/* Finishes the spool that is noted in the state directory of `config`, into the outputs of that. */
void left_spool_finish_noted(struct config *config);
