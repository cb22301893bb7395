/* daemon/query/later_files.h: finds the slices that were open during a window in the files after
 * it.
 *
 * A file has no piece of a slice whose process was silent, so the window's own files may lack it.
 */
#pragma once

#include "daemon/query/loader.h"
#include "lib/scan/older_files.h"

/* Past it, further files are not read. */
#define LATER_FILES_MAX_BYTES (128 * MiB)

/* Adds to a loader that has read the older files each cut slice that began before the window's
 * end, as unfinished. Returns 0 or a negative errno from the scratch files. */
int later_files_add_open_slices(const struct older_files *older, struct loader *loader);
