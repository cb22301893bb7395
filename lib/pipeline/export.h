/* lib/pipeline/export.h: runs a closed timeline into files, in one pass however many there are. */
#pragma once

#include "lib/base/file.h"
#include "lib/timeline/timeline.h"
#include "lib/write/format.h"

struct export_file {
	const struct output_format *format;
	bool gzip;
	const char *path; /* appears only once it is whole; NULL to write to `fd` instead */
	int fd;
};

/* Files that get the same events. They are published together or not at all. */
struct export_route {
	const struct export_file *files;
	size_t file_count;

	bool written;       /* false if it failed, or had nothing to write */
	int error;          /* a negative errno */
	size_t failed_file; /* with `error` */
};

struct export_options {
	struct tally *tally; /* gets the fate of each event */
	size_t memory_bytes;
	const char *scratch_dir;
	mode_t mode;
	bool durable; /* sync each file before it gets its name */
	bool write_empty;
};

/* Returns 0, or a negative errno if the scratch files failed: then nothing is published. */
int export_timeline(struct timeline *timeline, struct export_route *routes, size_t route_count,
		    const struct export_options *options);
