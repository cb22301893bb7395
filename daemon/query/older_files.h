/* daemon/query/older_files.h: the finished files that hold what the spool lacks of a window. */
#pragma once

#include "daemon/query/recent_past.h"

/* Retention removes the oldest files, which are read first: so many of them are held open. */
#define OLDER_FILES_MAX_HELD 64

/* A zeroed one has none. */
struct older_files {
	char **paths; /* oldest first, with room for one more */
	size_t count;
	int held_fds[OLDER_FILES_MAX_HELD];
	int open_slices_fd;       /* 0 unless the last path is what later files say was open */
	bool ends_in_pieces;      /* the last path's cut slices cannot be joined */
	int64_t first_started_ns; /* of the first path */
	int64_t kept_since_ns;    /* how far back the daemon's files and spool reach together */
};

/* After recent_past_find(). What cannot be used is left out with a warning: the rest of the window
 * is still worth having. */
void older_files_find(struct older_files *older, const struct recent_past *past, int64_t from_ns,
		      int64_t to_ns);
void older_files_free(struct older_files *older);
