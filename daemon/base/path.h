/* daemon/base/path.h: compares paths that need not exist yet. It blocks on the disk. */
#pragma once

#include <stdbool.h>

/* Whether the two will lead to one place, through links and mounts, once they are made. */
bool is_same_path(const char *a, const char *b);
