/* daemon/outputs/file_names.h: how finished files are named: DIR/20270102T031200Z-000042.pftrace */
#pragma once

#include "daemon/config/config.h"

#define OUTPUT_FILE_PATTERN \
	"[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z-[0-9]*"

/* To be freed. */
char *output_file_path(const struct output_config *output, const struct output_format *format,
		       int64_t started_ns, uint64_t segment);
/* False unless `name` is exactly that of a finished file. */
bool output_parse_name(const char *name, int64_t *started_ns, uint64_t *segment);
bool output_is_ours(const char *path);
/* The highest segment number among the files in `dir`, or 0. */
uint64_t output_last_number(const char *dir);

/* One file for each segment, oldest first: the one in the format that keeps most. */
struct finished_files {
	const char *dir;
	struct finished_file {
		char *path;
		int64_t started_ns;
		uint64_t segment;
		const struct output_format *format;
	} * items;
	size_t count, capacity;
};

/* Returns 0 or a negative errno; free the list either way. */
int finished_files_list(const char *dir, struct finished_files *files);
void finished_files_free(struct finished_files *files);
