/* daemon/outputs/finisher.h: turns closed segments into files, one at a time, on the thread pool.
 *
 * Each output has a cursor. Those at the same segment share one pass over it; one
 * that fails is tried again later while the others go on. A segment leaves the
 * spool when all have passed it. */
#pragma once

#include <uv.h>

#include "daemon/config/config.h"
#include "daemon/ledger.h"

struct finisher {
	/* Set these before finisher_init(). */
	const struct config *config;
	struct ledger *ledger;
	uint64_t first_own_segment; /* earlier ones were left by another process */
	/* After each try; all outputs have now passed `freed_bytes` more. */
	void (*on_progress)(struct finisher *finisher, uint64_t freed_bytes);

	struct output_cursor {
		uint64_t next_segment;
		uint64_t retry_at_ms; /* 0 unless its last try failed */
	} * cursors;
	uint64_t open_segment; /* all before it are closed */
	uint64_t first_uncounted;
	uv_timer_t retry_timer;
	struct finish_job *job; /* while one runs */
};

void finisher_init(struct finisher *finisher, uv_loop_t *loop, uint64_t first_segment);
void finisher_segments_closed(struct finisher *finisher, uint64_t open_segment);
/* Gives failed outputs their next try now. */
void finisher_retry_now(struct finisher *finisher);
uint64_t finisher_first_needed(const struct finisher *finisher);
bool finisher_has_failures(const struct finisher *finisher);
/* Once no job runs. */
void finisher_close(struct finisher *finisher);
