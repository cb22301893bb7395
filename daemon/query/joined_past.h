/* daemon/query/joined_past.h: a window of a running daemon's past, from its finished files and its
 * spool together. */
#pragma once

#include "daemon/query/recent_past.h"
#include "lib/scan/older_files.h"

/* A zeroed one may be freed. */
struct joined_past {
	struct recent_past *recent;
	struct older_files older; /* its `kept_since_ns` is where files and spool together start */
	struct event_filter in_window;
};

/* Call after recent_past_find(). Files that cannot be used are left out with a warning, since the
 * rest of the window is still worth having. */
void joined_past_find(struct joined_past *past, struct recent_past *recent, int64_t from_ns,
		      int64_t to_ns);
/* If not, recent_past_load() gives the whole window. */
bool joined_past_needs_files(const struct joined_past *past);
/* Reads the window into a new loader, with the daemon's rules applied, and closes its timeline. */
int joined_past_load(struct joined_past *past, struct loader *loader, struct error *error);
void joined_past_free(struct joined_past *past);
