/* lib/sourcemap/script_job.h: all the work on the disk for one script.
 *
 * A job owns its memory, so that it can be left behind on a disk that hangs. */
#pragma once

#include "lib/model/frame_mapper.h"
#include "lib/sourcemap/lookup.h"

enum script_outcome {
	SCRIPT_UNREADABLE, /* or it is no longer the version that was asked for */
	SCRIPT_NAMES_NO_MAP,
	SCRIPT_MAP_ABSENT,
	SCRIPT_MAP_REFUSED,
	SCRIPT_DONE,
};

struct script_job {
	char *url;  /* the script's in the profile, simplified */
	char *copy; /* NULL, or where the script or its map is in a directory that the user gave */
	struct script_access access;
	bool is_proven; /* see struct map_reader */
	/* With none, the job only sets `version` and `changed_ns`. */
	struct lookups lookups;
	uint64_t version; /* differs whenever the script's file, or the right to it, may differ */

	int64_t changed_ns;
	enum script_outcome outcome;
	const char *problem; /* a literal: why the map is refused */
};

void script_job_run(struct script_job *job);
void script_job_free(struct script_job *job);
