/* lib/scan/join.h: runs a scan over a timeline as if it were the daemon's next finished file.
 *
 * A finished file does not store senders, so its processes and threads are known by the names and
 * ids that a viewer shows. The timeline's get those identities too, and its slices and flows are
 * joined with the parts of them that the files hold. */
#pragma once

#include "lib/scan/file_scan.h"
#include "lib/timeline/timeline.h"

struct join_options {
	/* The files before it are in a JSON format. Those pair flows and async slices by other
	 * fields than Perfetto's does. */
	bool follows_json;
	/* The timeline was itself read from finished files, and has their identities already. */
	bool is_from_files;
	/* Returns the event to join in place of a drained one, or NULL for none. */
	const struct event *(*select)(void *context, const struct event *event);
	void *context;
};

/* Drains a closed timeline. Returns 0, or a negative errno from the scan or the scratch files. */
int scan_join(struct file_scan *files, struct timeline *timeline, struct join_options options);
