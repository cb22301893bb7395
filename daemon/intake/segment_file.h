/* daemon/intake/segment_file.h: the file of the segment that is being written.
 *
 * These block on the disk, and return 0 or a negative errno. One write and one sync may run at the
 * same time; opening and repairing run alone. */
#pragma once

#include <stdint.h>

#include "daemon/base/state_dir.h"

/* Set `dir`, set `fd` to -1, and zero the rest. */
struct segment_file {
	struct state_dir *dir;
	int fd;
	uint64_t segment;
	bool is_name_synced, is_dir_name_synced;
	bool is_suspect; /* a sync has failed, so the kernel may have dropped what was written */
};

/* Closes the one before, which must be synced. */
int segment_file_open(struct segment_file *file, uint64_t segment);
/* -ESTALE if the file has been removed or renamed. After any failure it needs a repair. */
int segment_file_sync(struct segment_file *file, bool has_new_bytes);
/* Puts the first `bytes` of it safely under its name again. -EBADMSG if they are gone for good. */
int segment_file_repair(struct segment_file *file, uint64_t bytes);
void segment_file_close(struct segment_file *file);
