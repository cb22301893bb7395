/* daemon/config/memory_budget.h: how `memory` is divided among its users. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/compiler.h"

/* With its reader and its names. */
#define MEMORY_PER_CONNECTION_BYTES 1400
/* With the buffers of its HTTP library. */
#define MEMORY_PER_OTLP_CONNECTION_BYTES (26 * (size_t)MEMORY_PER_CONNECTION_BYTES)

/* The rows of the budget. */
enum memory_user {
	MEMORY_CODE,
	MEMORY_HEAP_GAPS,
	MEMORY_SENDERS,
	MEMORY_TAILING,
	MEMORY_OPEN_BLOCK,
	MEMORY_OPEN_CATALOG,
	MEMORY_SPOOL_BUFFERS,
	MEMORY_CLOSED_CATALOG,
	MEMORY_SORTING,
	MEMORY_CHECKPOINT,
	MEMORY_FILE_BUFFERS,
	MEMORY_REQUEST_METRICS,
	/* These are set aside for an OTLP listener, an exporter, keep_trace and source maps. */
	MEMORY_REQUEST_BODIES,
	MEMORY_TLS,
	MEMORY_INDEXES,
	MEMORY_DECISIONS,
	MEMORY_SOURCE_MAPS,
	MEMORY_USER_COUNT
};

/* The rows add up to `memory_bytes`, less rounding. */
size_t memory_bytes_for(enum memory_user user, int64_t memory_bytes);
/* The sum of the rows that are set aside. The memory benchmark requires that much to stay free. */
size_t memory_reserved_bytes(int64_t memory_bytes);

/* The limits that hold the users to their rows. */
struct memory_shares {
	size_t senders; /* for connections and the next three together */
	size_t unfinished_events, reader_tables, symbols;
	size_t catalog, sorting, decisions;
	unsigned checkpoint_halvings;
};

struct memory_shares memory_shares_of(int64_t memory_bytes);
/* For a pass or a live step with keep_trace. */
struct memory_shares memory_shares_for_deciding(int64_t memory_bytes);
/* The most that `limits.event_size` may be. */
int64_t memory_max_event_bytes(int64_t memory_bytes);

/* The parts of the senders' row give way to each other. Connections come first, then the readers'
 * tables, and unfinished events get what is left. */
size_t memory_max_connections(const struct memory_shares *shares);
/* `event_bytes` is `limits.event_size`. */
size_t memory_for_one_event(const struct memory_shares *shares, size_t connection_count,
			    size_t event_bytes);
size_t memory_for_reader_tables(const struct memory_shares *shares, size_t connection_count,
				size_t event_bytes);
/* `table_bytes` is what the readers' tables and symbols hold now. */
size_t memory_for_unfinished_events(const struct memory_shares *shares, size_t connection_count,
				    size_t table_bytes);
