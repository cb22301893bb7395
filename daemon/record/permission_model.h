/* daemon/record/permission_model.h: foresees that Node will run with its permission model on.
 *
 * Older versions then refuse to start with a --require of a file that they were not allowed, and
 * refuse --allow-fs-read without the model. So such a Node must not get our preload. The shim of
 * launch.c and preload.cjs look for the same flags. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a flag for it is in the command, in the script that the command runs, or in
 * NODE_OPTIONS. */
bool permission_model_is_named(char *const *words, size_t count);
