/* daemon/query/summary.h: saved traces read into figures. */
#pragma once

#include "daemon/query/filtering.h"
#include "daemon/query/loader.h"
#include "lib/report/stats.h"

struct summary {
	struct loader loader;
	struct filtering filtering;
	struct stats stats;
	struct export_file file; /* gathers `stats`; may be replaced before loading */
};

/* Both log a failure; free it either way. */
enum exit_status summary_open(struct summary *summary, const struct arguments *arguments);
enum exit_status summary_load(struct summary *summary, char *const *paths, size_t count);
/* Fills in zeroed `stats` from what is loaded. Logs a failure. */
bool summary_gather(struct loader *loader, struct filtering *filtering, struct stats *stats);
void summary_free(struct summary *summary);
