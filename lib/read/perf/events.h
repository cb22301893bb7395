/* lib/read/perf/events.h: chooses one of a recording's events, such as "cycles:u". The periods of
 * different events cannot be added up. */
#pragma once

#include "lib/read/origin.h"

/* Further events are counted, but not named. */
#define PERF_MAX_NAMED_EVENTS 32

/* Set `origin` and zero the rest. */
struct perf_events {
	struct origin *origin;
	struct buffer chosen;
	unsigned rank; /* of `chosen`; 0 if there is none yet */
	struct interner left_out;
	uint64_t counts[PERF_MAX_NAMED_EVENTS];
};

/* Chooses the event if it suits better than all before it. */
void perf_events_offer(struct perf_events *events, struct str event);
/* Whether it is the chosen event. If none is chosen yet, it is offered first. */
bool perf_events_is_chosen(struct perf_events *events, struct str event);
void perf_events_leave_out(struct perf_events *events, struct str event);
/* At the end: tells the user what was left out, or rejects the input if that was everything. */
void perf_events_report(struct perf_events *events);
void perf_events_free(struct perf_events *events);

/* The name without its modifiers and terms: "cycles" for "cycles:ppp" or "cpu/cycles/P". */
struct str perf_event_base(struct str event);
/* Whether its period is in ns. */
bool perf_event_is_clock(struct str event);
