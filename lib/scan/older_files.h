/* lib/scan/older_files.h: chooses the finished files that hold the part of a window of arrival
 * time that the spool no longer has. */
#pragma once

#include "lib/scan/finished_files.h"
#include "lib/spool/clock_steps.h"

/* Retention removes the oldest files, so this many of them are held open until they are read. */
#define OLDER_FILES_MAX_HELD 64

struct older_files {
	/* Set these and zero the rest. All times are on the clock after `steps`. */
	const char *dir;
	const struct clock_steps *steps;
	int64_t from_ns, to_ns;
	uint64_t first_in_spool; /* a segment */
	int64_t kept_since_ns;   /* by the spool; lowered to where the usable files start */

	struct older_file {
		const struct finished_file *listed;
		int fd; /* -1 unless it is held */
	} * items;      /* oldest first */
	size_t count;
	/* The files between the window's end and the spool's start. */
	const struct finished_file *later;
	size_t later_count;
	/* A format in the window whose cut slices cannot be joined, or NULL. */
	const struct output_format *unjoinable;

	struct finished_files listing;
};

/* Returns 0, or a negative errno if some files are left out. Those in `items` are usable either
 * way. */
int older_files_find(struct older_files *older);
/* Whether the last of them is in another format than Perfetto's. */
bool older_files_end_in_json(const struct older_files *older);
void older_files_free(struct older_files *older);
