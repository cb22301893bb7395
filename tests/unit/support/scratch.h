/* A directory of the running test's own. */
#pragma once

#include "lib/base/str.h"

/* Made at its first use. */
const char *scratch_dir(void);
/* Valid until the next call. */
const char *scratch_path(const char *name);
void scratch_write(const char *path, struct str content);
/* Returns 0, or -1 if anything is left. */
int scratch_remove(void);
