/* daemon/query/later_files.h: finds the slices that were open during a window in the files after
 * it.
 *
 * A file has no piece of a slice whose process was silent, so the window's own may not tell. */
#pragma once

#include "daemon/outputs/file_names.h"

/* Past it, further files are not read. */
#define LATER_FILES_MAX_BYTES (128 * MiB)

/* Reads those of `files` that are joinable. Returns a scratch file with a piece of each cut slice
 * that began before `to_ns`, or a negative errno: -ENOENT if there is none. */
int later_files_save_open_slices(const struct finished_file *files, size_t count, int64_t to_ns);
