/* lib/report/by_arg.h: the figures of stats.h, with slices of one name told apart by an arg.
 *
 * A slice that has the arg counts under "NAME VALUE". */
#pragma once

#include "lib/report/stats.h"

/* Give it as the `sink` of a file of by_arg_format(). */
struct by_arg {
	struct stats *stats;
	uint32_t key;          /* a text of the catalog */
	struct interner names; /* starts zeroed; the catalog must not grow during an export */
	bool found;            /* whether any slice had the arg */
};

struct output_format by_arg_format(void);

/* After the export: moves the names into the catalog, where the figures then refer to them. */
void by_arg_settle(struct by_arg *by_arg, struct catalog *catalog);
