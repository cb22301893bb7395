/* lib/pipeline/spool_past.h: serves the look-backs of tree rules from the segments that the spool
 * still holds. */
#pragma once

#include "lib/pipeline/export.h"

struct spool_past {
	struct past past;
	const char *state_dir;
	uint64_t segment;
	struct catalog *catalog;
};

struct spool_past spool_past(const char *state_dir, uint64_t segment, struct catalog *catalog);
