#include "daemon/config/memory_budget.h"

/* Code, libraries, stacks and buffers of fixed size. */
#define FIXED_BYTES (12 * MiB)

struct memory_shares memory_shares_of(int64_t memory_bytes)
{
	size_t bytes = (size_t)memory_bytes;
	/* Each is a MiB by default. With less, what is of fixed size weighs more. */
	size_t part = MIN((bytes - FIXED_BYTES) / 52, (bytes - FIXED_BYTES - 8 * MiB) / 44);

	return (struct memory_shares){
		.senders = 20 * part,
		.unfinished_events = 9 * part,
		.reader_tables = 10 * part,
		.symbols = 2 * part,
		.catalog = 3 * part, /* and as much again for the segment being finished */
		/* A sorter takes three quarters and a MiB, which by default is whole huge pages. */
		.sorting = 28 * part / 3 + KiB,
		.checkpoint_halvings =
			(unsigned)(bytes < 64 * MiB) + (bytes < 52 * MiB) + (bytes < 40 * MiB),
	};
}

/* On its way to a file an event is copied many times, into room that others spare. */
int64_t memory_max_event_bytes(int64_t memory_bytes)
{
	return MIN((int64_t)(memory_shares_of(memory_bytes).unfinished_events * 4 / 9),
		   (memory_bytes - 30 * (int64_t)MiB) * 2 / 17);
}
