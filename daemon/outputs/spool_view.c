#include "daemon/outputs/spool_view.h"

#include <sys/statvfs.h>

#include "lib/spool/store.h"

uint64_t spool_disk_budget(const struct spool_view *spool, uint64_t wanted_bytes, unsigned divisor)
{
	struct statvfs disk;

	return statvfs(spool->dir->path, &disk) == 0 && disk.f_blocks
		       ? MIN(wanted_bytes, disk.f_bavail * disk.f_frsize / divisor)
		       : wanted_bytes;
}

int64_t spool_settled_ns(const struct spool_view *spool, uint64_t next_segment)
{
	int64_t started_ns;

	/* A step of the clock can leave a segment with no events. */
	while (!(started_ns = store_started_ns(spool->dir->path, next_segment)) &&
	       store_status(spool->dir->path, next_segment + 1, STORE_SEGMENT).st_nlink)
		next_segment++;

	return started_ns ? started_ns + clock_steps_since(&spool->steps, next_segment)
			  : spool_now_ns(spool) - SPOOLED_AFTER_NS;
}
