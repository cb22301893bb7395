/* daemon/base/totals.h: counts of events since the start, by source. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/counts.h"

/* Further sources share one row. */
#define TOTALS_MAX_SOURCES 1000
#define TOTALS_OTHER_SOURCES "(other sources)"

/* Counts by source name, so that they stay valid after the catalog is freed. A zeroed one is
 * empty. */
struct named_counts {
	struct named_row {
		char *name;
		struct counts counts;
	} * rows;
	size_t count, capacity;
};

/* Leaves out the sources that have nothing counted. */
void named_counts_add(struct named_counts *named, const struct source_counts *counts,
		      const struct catalog *catalog);
void named_counts_free(struct named_counts *named);

/* A zeroed one is empty. */
struct totals {
	struct interner sources;
	struct counts *rows[TOTALS_MAX_SOURCES + 1];
	uint64_t open_segment;
	int64_t pending_in_closed[TOTALS_MAX_SOURCES + 1]; /* in the segments before that one */
};

/* Valid as long as the totals. */
struct counts *totals_row(struct totals *totals, struct str source);
bool totals_has_row(const struct totals *totals, struct str source);
/* Both are for the counts of a closed segment. */
void totals_add_named_counts(struct totals *totals, const struct named_counts *named);
void totals_add_source_counts(struct totals *totals, const struct source_counts *source_counts,
			      const struct catalog *catalog);
void totals_note_rotation(struct totals *totals, uint64_t open_segment);
/* Call it once all closed segments are finished. Counts their still pending events as lost, and
 * returns how many there are. */
uint64_t totals_count_lost(struct totals *totals);
struct counts totals_sum(const struct totals *totals);
/* Logs a line for each reason that events were rejected, left out or altered, rules aside. */
void totals_log_reasons(const struct totals *totals);
void totals_log_sum(const struct totals *totals);
void totals_free(struct totals *totals);
