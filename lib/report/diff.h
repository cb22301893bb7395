/* lib/report/diff.h: the changes between two recordings that are more than noise.
 *
 * A span is judged by its mean length and a function by its share of the samples, so that a longer
 * run is no change. */
#pragma once

#include "lib/report/stats.h"

struct recording {
	const struct stats *stats;
	const struct catalog *catalog;
};

struct change {
	enum {
		CHANGE_OF_SPAN,
		CHANGE_OF_FUNCTION
	} kind;
	struct str name, file;  /* borrowed from a catalog */
	struct str former_name; /* of a root that was renamed; else its `data` is NULL */
	uint32_t line;
	bool is_async;
	double before, after; /* nanoseconds a call or in all, or a share of 1 */
	uint64_t count_before,
		count_after; /* of calls or samples; a span with none is new or gone */
	double weight;       /* the share of the recording's time that it amounts to */
};

/* Returns them largest first, to be freed. `by_total` is for recordings of the same work: a span is
 * then judged by the time of all its calls. */
struct change *diff_recordings(struct recording before, struct recording after, bool by_total,
			       size_t *count);
/* Infinite for a function that is new; 0 for a span that is new or gone: its time shows in its
 * parent, or against the root that it replaces. */
double change_percent(const struct change *change);
