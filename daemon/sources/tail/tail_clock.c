/* A file's modification time is no earlier than the time in its last line. So each check gives an
 * upper bound for when the log's clock started, and the lowest bound is the best estimate. */
#include "daemon/sources/tail/tail_clock.h"

#include "lib/base/file.h"
#include "lib/base/units.h"

#define WINDOW_BYTES (16 * KiB)
#define FIRST_LOOK_BYTES (16 * MiB)
/* File times are no finer than this, and a clock that wobbles would reorder ticks. */
#define WORTHWHILE_NS (3 * NS_PER_MS)
/* A start that seems this much later means that the wall clock was set, or the machine slept. */
#define CLOCK_STEP_NS (2 * NS_PER_SECOND)

bool tail_clock_update(struct tail_offset *resume_at, int fd, const struct stat *status,
		       const struct reader *reader, struct chunk *chunk)
{
	bool first = !(resume_at->flags & TAIL_HAS_CLOCK), found = false, is_last_line = false;
	uint64_t size = (uint64_t)status->st_size, end = size;
	int64_t latest_ns = 0;

	while (!found && end && size - end < (first ? FIRST_LOOK_BYTES : 1)) {
		uint64_t start = end - MIN(end, end == size ? WINDOW_BYTES : sizeof(chunk->data));
		ssize_t got = file_read_at(fd, chunk->data, end - start, start);

		got = MAX(got, 0);
		memset(chunk->data + got, 0, sizeof(chunk->after));
		found = reader->latest_time((struct str){ chunk->data, (size_t)got }, &latest_ns,
					    &is_last_line);
		is_last_line &= end == size;
		end = start;
	}

	struct timespec resolution;

	/* A file's time lags by up to one step of the coarse clock. */
	clock_getres(CLOCK_REALTIME_COARSE, &resolution);

	int64_t changed_ns = timespec_ns(status->st_mtim) + timespec_ns(resolution) / 2;
	int64_t start_ns = (changed_ns - latest_ns) / NS_PER_US * NS_PER_US;

	if (!first &&
	    (!found || (start_ns > resume_at->shift_ns - WORTHWHILE_NS &&
			(!is_last_line || start_ns < resume_at->shift_ns + CLOCK_STEP_NS))))
		return false;
	resume_at->flags |= TAIL_HAS_CLOCK;
	resume_at->shift_ns = start_ns;
	return true;
}
