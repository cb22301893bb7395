/* lib/pipeline/spool_past.h: loads earlier segments from the spool for the look-backs of tree
 * rules. */
#pragma once

#include "lib/pipeline/export.h"

struct spool_past {
	struct past past;
	const char *state_dir;
	uint64_t segment;
	struct catalog *catalog;
};

struct spool_past spool_past(const char *state_dir, uint64_t segment, struct catalog *catalog);
