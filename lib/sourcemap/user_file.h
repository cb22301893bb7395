/* lib/sourcemap/user_file.h: opens a file that a sender names, if the sender could read it. */
#pragma once

#include <sys/stat.h>

#include "lib/model/frame_mapper.h"

#define USER_FILE_MAX_BYTES (512 * MiB)

/* Returns the descriptor of a regular file, or a negative errno: -EACCES also where the sender's
 * right is in doubt, -EINVAL for another kind of file, and -EFBIG past USER_FILE_MAX_BYTES. */
int user_file_open(const char *path, struct script_access access, struct stat *status);
