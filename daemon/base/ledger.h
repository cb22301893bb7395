/* daemon/base/ledger.h: the running account of events, by source. */
#pragma once

#include "lib/model/catalog.h"
#include "lib/model/counts.h"

/* Further sources share one row. */
#define LEDGER_MAX_SOURCES 1000
#define LEDGER_OTHER_SOURCES "(other sources)"

/* A zeroed ledger is empty. */
struct ledger {
	struct interner sources;
	struct counts *rows[LEDGER_MAX_SOURCES + 1];
	uint64_t open_segment;
	int64_t pending_in_closed[LEDGER_MAX_SOURCES + 1]; /* in the segments before that one */
};

/* Valid as long as the ledger. */
struct counts *ledger_row(struct ledger *ledger, struct str source);
bool ledger_has_row(const struct ledger *ledger, struct str source);
/* For the counts of a closed segment. */
void ledger_add_tally(struct ledger *ledger, const struct tally *tally,
		      const struct catalog *catalog);
void ledger_note_rotation(struct ledger *ledger, uint64_t open_segment);
/* Once all closed segments are done with: counts what is still pending in them as lost, and returns
 * how many events that is. */
uint64_t ledger_count_lost(struct ledger *ledger);
struct counts ledger_total(const struct ledger *ledger);
/* Logs a line for each reason that events were rejected, left out or altered, rules aside. */
void ledger_log_reasons(const struct ledger *ledger);
void ledger_log_total(const struct ledger *ledger);
void ledger_free(struct ledger *ledger);
