/* daemon/outputs/file_names.h: the files that an output writes for a segment, and their modes. */
#pragma once

#include "daemon/config/config.h"
#include "lib/pipeline/file_set.h"
#include "lib/scan/finished_files.h"

/* Traces hold URLs and arguments, so other users get no access. */
#define OUTPUT_FILE_MODE 0640
#define OUTPUT_DIR_MODE 0750

/* Fills in a file for each format. Returns how many; free their paths. */
size_t output_plan_files(const struct output_config *output, int64_t started_ns, uint64_t segment,
			 struct export_file *files);
