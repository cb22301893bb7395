#include "daemon/sources/sender_limits.h"

#include <sys/resource.h>

/* For the spool, outputs, listeners and controls. */
#define RESERVED_DESCRIPTORS 36
#define MAX_ACCEPT_QUEUE 64
#define DESCRIPTORS_PER_OUTPUT 8
/* Beside the logs themselves: for their binaries, and for looking into directories and /proc. */
#define DESCRIPTORS_FOR_READERS 64

struct descriptor_shares {
	size_t connections, logs;
};

/* Raises the process's limit as far as it may, and returns it. */
static size_t max_descriptors(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);

	struct rlimit raised = { limit.rlim_max, limit.rlim_max };

	return limit.rlim_cur < limit.rlim_max && setrlimit(RLIMIT_NOFILE, &raised) == 0
		       ? raised.rlim_cur
		       : limit.rlim_cur;
}

size_t sender_limits_accept_queue(void)
{
	return MIN(MAX(max_descriptors() / 128, 1), MAX_ACCEPT_QUEUE);
}

/* libuv closes waiting clients without a word when descriptors run out, so we refuse first. */
static struct descriptor_shares share_descriptors(const struct config *config)
{
	size_t all = max_descriptors(),
	       outputs = DESCRIPTORS_PER_OUTPUT * (config->output_count - 1);
	size_t logs = MIN(MAX(all / 8, TAIL_MAX_AWAKE), TAIL_MAX_FILES);
	size_t reserved =
		MIN(outputs + (config->tail_count ? logs + DESCRIPTORS_FOR_READERS : 0), all / 4);
	size_t tails = reserved - MIN(outputs, reserved / 2);

	reserved += RESERVED_DESCRIPTORS + sender_limits_accept_queue();
	return (struct descriptor_shares){
		.connections = MAX(all, reserved + 1) - reserved,
		.logs = MAX(tails - MIN(DESCRIPTORS_FOR_READERS, tails / 4), 1),
	};
}

size_t sender_limits_max_connections(const struct intake *intake)
{
	const struct config *config = intake->config;
	size_t affordable = memory_max_connections(&intake->shares);
	size_t descriptors = share_descriptors(config).connections;

	return MIN((size_t)config->max_connections, MIN(affordable, descriptors));
}

size_t sender_limits_max_open_logs(const struct intake *intake)
{
	return share_descriptors(intake->config).logs;
}

void sender_limits_apply(struct intake *intake, size_t connection_count)
{
	size_t event_bytes = (size_t)intake->config->max_event_bytes;

	intake->reading.max_event_bytes =
		memory_for_one_event(&intake->shares, connection_count, event_bytes);
	intake->reading.max_table_bytes =
		memory_for_reader_tables(&intake->shares, connection_count, event_bytes);
}

size_t sender_limits_unfinished_bytes(const struct intake *intake, size_t connection_count)
{
	const struct read_context *reading = &intake->reading;

	/* There is always room for one of the largest. */
	return MAX(memory_for_unfinished_events(&intake->shares, connection_count,
						reading->table_bytes + reading->symbol_bytes),
		   reading->max_event_bytes + 2 * STREAM_CHUNK_BYTES);
}
