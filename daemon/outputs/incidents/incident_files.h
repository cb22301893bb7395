/* daemon/outputs/incidents/incident_files.h: reads an incident's window back from the spool, and
 * stages it as files. It runs in a pass. */
#pragma once

#include "daemon/outputs/directory.h"
#include "daemon/outputs/incidents/incidents.h"

struct incident_files {
	struct directory_delivery directory;
	struct named_counts written; /* its events, counted as `backfilled` */
	bool lacks_start; /* the window began before what the spool held, or had to be narrowed */
};

/* Stages the first pending incident from the segments up to `last_segment`. A failure is recorded
 * in the delivery. */
void incident_files_stage(struct incident_files *files, const struct incidents *incidents,
			  uint64_t last_segment);
