/* daemon/core/memory_gauge.h: reads the daemon's resident memory from /proc, off the loop. */
#pragma once

#include "daemon/base/worker.h"

struct memory_use {
	uint64_t resident_bytes, peak_bytes;
};

struct memory_gauge {
	struct memory_use latest;
	struct worker *worker;
	uv_timer_t timer;
};

void memory_gauge_init(struct memory_gauge *gauge, uv_loop_t *loop);
/* Brings `latest` up to date, and then calls `done`, which may be NULL. */
void memory_gauge_read(struct memory_gauge *gauge,
		       void (*done)(struct memory_gauge *gauge, void *context), void *context);
/* Takes a reading every second, for the metrics, which cannot wait for one. */
void memory_gauge_set_periodic(struct memory_gauge *gauge, bool is_periodic);
void memory_gauge_close(struct memory_gauge *gauge);
