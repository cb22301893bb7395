/* lib/report/change.h: one difference between two recordings, and how large it must be. */
#pragma once

#include "lib/report/stats.h"

/* Hundreds of names are compared at once, so some would reach two or three standard errors by
 * chance. */
#define MIN_STANDARD_ERRORS 4
/* Two runs of one program differ by this much, however long they are. */
#define MIN_CHANGE 0.05
#define MIN_WEIGHT 0.005

struct recording {
	const struct stats *stats;
	const struct catalog *catalog;
	double total_scale; /* multiplies total times, where two windows differ in length */
};

enum measure {
	MEASURE_BYTES, /* of a function */
	MEASURE_MEAN,
	MEASURE_TOTAL,
	MEASURE_P99,
	MEASURE_ERROR_RATE,
	MEASURE_SHARE,       /* of a function */
	MEASURE_COUNT_SHARE, /* the same of counts, where there are times too */
	MEASURE_ALLOCATED_SHARE,
	MEASURE_COUNT,
};

struct change {
	enum {
		CHANGE_OF_SPAN,
		CHANGE_OF_FUNCTION
	} kind;
	enum measure measure;
	struct str name, file;  /* borrowed from a catalog */
	struct str former_name; /* of a root that was renamed; else its `data` is NULL */
	struct str service;     /* of spans of traces; borrowed from the stats */
	uint32_t line;
	bool is_async;
	bool is_growing;      /* its live heap was still growing within the later recording */
	bool rose_last;       /* also in its last profile */
	double before, after; /* nanoseconds per call or in total, bytes, or a fraction of 1 */
	uint64_t count_before,
		count_after; /* of calls or samples; a span with none is new or gone */
	uint64_t errors_before, errors_after;
	double weight; /* the change as a share of the recording's time */
};
