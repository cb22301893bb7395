/* lib/pipeline/announced_traces.h: makes keep_trace keep the traces that the fleet has announced.
 *
 * There may be millions, and most have no span on this host. So they stay in their log, and only
 * those that a timeline needs become decisions. */
#pragma once

#include "lib/pipeline/trace_history.h"

/* Entries of this segment after `seen_serial` and up to `last_serial` are new, and those before
 * them are earlier. */
struct announced_traces {
	const char *state_dir;
	uint64_t segment, seen_serial, last_serial;
	struct decisions *decisions;
	struct present_traces *present;
	bool is_sent;                /* live steps have sent the new ones */
	const struct bloom *spooled; /* the traces of earlier segments; NULL if any may be there */
};

/* Keeps the new ones, so that their earlier spans are read back. Those that are not present are
 * added to the filter of `present`, so call it before recalling any decision. */
void announced_traces_add_new(const struct announced_traces *announced);
/* Keeps the present traces among the earlier ones. */
void announced_traces_recall(const struct announced_traces *announced);
