/* lib/model/perfetto_numbers.h: the values that the Perfetto reader and writer agree on. */
#pragma once

enum perfetto_event_type {
	PERFETTO_BEGIN = 1,
	PERFETTO_END,
	PERFETTO_INSTANT,
	PERFETTO_COUNTER
};

/* A packet's sequence flags. */
#define PERFETTO_STARTS_INTERNING 1

#define PERFETTO_CLOCK_MONOTONIC 3
#define PERFETTO_CLOCK_OF_BOOT 6
/* This and later clocks belong to a sequence, and may count in steps from the packet before. */
#define PERFETTO_FIRST_SEQUENCE_CLOCK 64

#define PERFETTO_COUNTER_OF_CPU_TIME 1

/* A counter's category that starts with this gives its unit. */
#define COUNTER_UNIT_PREFIX "unit:"
/* The units that a counter's descriptor has numbers for, from 1. */
#define PERFETTO_COUNTER_UNITS "ns", "count", "bytes"

/* Our files start with this many synchronisation markers, which no other writer does. Perfetto
 * guesses the format from the first 128 bytes, so no user's text may be in them. */
#define PERFETTO_MARKER_COUNT 7
