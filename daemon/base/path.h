/* daemon/base/path.h: compares paths that need not exist yet. It blocks on the disk. */
#pragma once

#include <stdbool.h>

/* Whether the two will name the same file once they exist, following links and mounts. */
bool is_same_path(const char *a, const char *b);
