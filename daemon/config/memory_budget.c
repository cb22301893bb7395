#include "daemon/config/memory_budget.h"

/* Of the senders' row. */
#define PERCENT_FOR_CONNECTIONS 70
#define ALWAYS_ALLOWED_EVENT_BYTES (512 * KiB)

/* Each row has its KiB at three settings of `memory`, and each column adds up to its setting.
 * Between and beyond those, a row follows a straight line.
 *
 * The senders, the open catalog, the spool's buffers, sorting and the checkpoint have limits of
 * their own. The other rows are estimates from measurements. A large event takes more than its
 * rows for a moment: the senders' row keeps room for it while it is read, and sorting shrinks for
 * it while it is written. */
static const int64_t settings_kib[] = { 32768, 65536, 524288 };
/* clang-format off */
static const int64_t budget_kib[MEMORY_USER_COUNT][3] = {
	/*                        32 MiB  64 MiB  512 MiB */
	[MEMORY_CODE]           = { 4608,   4608,   4608 }, /* with libraries and stacks */
	[MEMORY_HEAP_GAPS]      = {  512,    512,  31832 }, /* free parts of pages in use */
	/* From the senders to the spool. */
	[MEMORY_SENDERS]        = { 5586,  20480, 196924 }, /* divided further below */
	[MEMORY_TAILING]        = { 1024,   1024,   1024 }, /* the table of files */
	[MEMORY_OPEN_BLOCK]     = { 1024,   1024,  59392 }, /* a read, and the events in it */
	[MEMORY_OPEN_CATALOG]   = {  840,   3072,  29540 }, /* names, threads and frames */
	[MEMORY_SPOOL_BUFFERS]  = { 4096,   4096,   4096 }, /* one fills, one is written */
	/* From a closed segment to its files. */
	[MEMORY_CLOSED_CATALOG] = {  840,   3072,  29540 },
	[MEMORY_SORTING]        = { 2608,   9558,  91898 }, /* 3/4 of 9558 is 7 MiB */
	[MEMORY_CHECKPOINT]     = { 1732,   4096,   4096 },
	[MEMORY_FILE_BUFFERS]   = { 4266,   4266,   4266 }, /* segment, scratch and output files */
	/* Only with a metrics address. */
	[MEMORY_REQUEST_METRICS] = { 1536,  1536,   1536 }, /* series and fingerprints */
	/* Set aside. */
	[MEMORY_REQUEST_BODIES] = { 1536,   3072,  24576 }, /* a larger body must go to disk */
	[MEMORY_TLS]            = { 1024,   2048,  16384 },
	[MEMORY_INDEXES]        = {  320,    640,   5120 },
	[MEMORY_DECISIONS]      = {  768,   1536,  12288 },
	/* The names found so far. A map is read before the file buffers are made, in their room. */
	[MEMORY_SOURCE_MAPS]    = {  448,    896,   7168 },
};
/* clang-format on */

size_t memory_bytes_for(enum memory_user user, int64_t memory_bytes)
{
	const int64_t kib = KiB;
	size_t column = memory_bytes > settings_kib[1] * kib;
	const int64_t *setting = settings_kib + column, *row = budget_kib[user] + column;

	return (size_t)((row[0] * (setting[1] * kib - memory_bytes) +
			 row[1] * (memory_bytes - setting[0] * kib)) /
			(setting[1] - setting[0]));
}

size_t memory_reserved_bytes(int64_t memory_bytes)
{
	size_t bytes = 0;

	for (enum memory_user user = MEMORY_REQUEST_BODIES; user < MEMORY_USER_COUNT; user++)
		bytes += memory_bytes_for(user, memory_bytes);
	return bytes;
}

struct memory_shares memory_shares_of(int64_t memory_bytes)
{
	size_t bytes = (size_t)memory_bytes;
	size_t senders = memory_bytes_for(MEMORY_SENDERS, memory_bytes);

	return (struct memory_shares){
		.senders = senders,
		/* By default these are 9, 10 and 2 MiB. */
		.unfinished_events = senders * 9 / 20,
		.reader_tables = senders / 2,
		.symbols = senders / 10,
		.catalog = memory_bytes_for(MEMORY_OPEN_CATALOG, memory_bytes),
		.sorting = memory_bytes_for(MEMORY_SORTING, memory_bytes),
		.decisions = memory_bytes_for(MEMORY_DECISIONS, memory_bytes),
		.checkpoint_halvings =
			(unsigned)(bytes < 64 * MiB) + (bytes < 52 * MiB) + (bytes < 40 * MiB),
	};
}

/* Sorting on disk is a little slower, but each decision on disk costs dozens of system calls. By
 * default this holds 390,000. */
struct memory_shares memory_shares_for_deciding(int64_t memory_bytes)
{
	struct memory_shares shares = memory_shares_of(memory_bytes);
	size_t lent = MIN(shares.sorting - MIN(shares.sorting, 6 * MiB), 4 * MiB);

	shares.sorting -= lent;
	shares.decisions += lent * 2 / 3;
	return shares;
}

/* The second term is for a small `memory`, where the fixed rows leave little room for the copies
 * of an event on its way to a file. */
int64_t memory_max_event_bytes(int64_t memory_bytes)
{
	return MIN((int64_t)memory_bytes_for(MEMORY_SENDERS, memory_bytes) / 5,
		   (memory_bytes - 30 * (int64_t)MiB) * 2 / 17);
}

size_t memory_max_connections(const struct memory_shares *shares)
{
	return shares->senders / 100 * PERCENT_FOR_CONNECTIONS / MEMORY_PER_CONNECTION_BYTES;
}

/* What the senders' row has left after that many connections and `taken_bytes`. */
static size_t left_for_senders(const struct memory_shares *shares, size_t connection_count,
			       size_t taken_bytes)
{
	taken_bytes += connection_count * MEMORY_PER_CONNECTION_BYTES;
	return shares->senders - MIN(taken_bytes, shares->senders);
}

/* An event needs room twice: as it was sent, and as it was read. */
size_t memory_for_one_event(const struct memory_shares *shares, size_t connection_count,
			    size_t event_bytes)
{
	size_t left_bytes = left_for_senders(shares, connection_count, shares->reader_tables);

	return MIN(event_bytes, MAX(left_bytes / 2, ALWAYS_ALLOWED_EVENT_BYTES));
}

size_t memory_for_reader_tables(const struct memory_shares *shares, size_t connection_count,
				size_t event_bytes)
{
	size_t left_bytes = left_for_senders(shares, connection_count, 2 * event_bytes);

	return MIN(shares->reader_tables, MAX(left_bytes, shares->reader_tables / 5));
}

size_t memory_for_unfinished_events(const struct memory_shares *shares, size_t connection_count,
				    size_t table_bytes)
{
	return MIN(shares->unfinished_events,
		   left_for_senders(shares, connection_count, table_bytes));
}
