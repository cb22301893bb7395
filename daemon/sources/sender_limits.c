#include "daemon/sources/sender_limits.h"

#include <sys/resource.h>

#include "daemon/sources/tail/tail.h"

/* For the spool, outputs, listeners and controls. */
#define RESERVED_DESCRIPTORS 32
#define DESCRIPTORS_PER_OUTPUT 8
#define DESCRIPTORS_FOR_TAILS (TAIL_MAX_AWAKE + 64)
/* Of the senders' memory. The rest is for their unfinished events and code maps. */
#define PERCENT_FOR_CONNECTIONS 70
/* With its reader and its names. */
#define BYTES_PER_CONNECTION 1400
#define ALWAYS_ALLOWED_EVENT_BYTES (512 * KiB)

/* libuv closes waiting clients without a word when descriptors run out, so we refuse first. */
static size_t spare_descriptors(size_t reserved)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	getrlimit(RLIMIT_NOFILE, &limit);
	reserved = RESERVED_DESCRIPTORS + MIN(reserved, limit.rlim_cur / 4);
	return MAX(limit.rlim_cur, reserved + 1) - reserved;
}

size_t sender_limits_max_connections(const struct intake *intake)
{
	const struct config *config = intake->config;
	size_t affordable =
		intake->shares.senders / 100 * PERCENT_FOR_CONNECTIONS / BYTES_PER_CONNECTION;
	size_t descriptors = spare_descriptors(DESCRIPTORS_PER_OUTPUT * (config->output_count - 1) +
					       (config->tail_count ? DESCRIPTORS_FOR_TAILS : 0));

	return MIN((size_t)config->max_connections, MIN(affordable, descriptors));
}

static size_t left_of(size_t bytes, size_t taken_bytes)
{
	return bytes - MIN(taken_bytes, bytes);
}

/* Code maps and large events, which are copied many times, give way to many connections. */
void sender_limits_apply(struct intake *intake, size_t connection_count)
{
	struct memory_shares shares = intake->shares;
	size_t event_bytes = (size_t)intake->config->max_event_bytes;
	size_t spare = left_of(shares.senders, connection_count * BYTES_PER_CONNECTION);
	size_t for_events = left_of(spare, shares.reader_tables);
	size_t for_tables = left_of(spare, 2 * event_bytes);

	intake->reading.max_event_bytes =
		MIN(event_bytes, MAX(for_events / 2, ALWAYS_ALLOWED_EVENT_BYTES));
	intake->reading.max_table_bytes =
		MIN(shares.reader_tables, MAX(for_tables, shares.reader_tables / 5));
}

size_t sender_limits_unfinished_bytes(const struct intake *intake, size_t connection_count)
{
	const struct read_context *reading = &intake->reading;
	size_t spare = left_of(intake->shares.senders, connection_count * BYTES_PER_CONNECTION +
							       reading->table_bytes +
							       reading->symbol_bytes);

	/* There is always room for one of the largest. */
	return MAX(MIN(intake->shares.unfinished_events, spare),
		   reading->max_event_bytes + 2 * STREAM_CHUNK_BYTES);
}
