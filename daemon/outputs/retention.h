/* daemon/outputs/retention.h: deletes an output's oldest files. It blocks on the disk.
 *
 * Only regular files with exactly the names that traced gives are counted or deleted. */
#pragma once

#include "daemon/config/config.h"

/* What is left afterwards. */
struct holdings {
	uint64_t files, bytes;
	uint64_t limit_bytes; /* 0 if there is none */
	int64_t oldest_ns;    /* when the oldest file's segment started */
	int64_t measured_ns;
	uint64_t deleted_files;
};

/* A segment's files go together, and the newest segment's go only by age. */
struct holdings retention_apply(const struct output_config *output, int64_t now_ns);
