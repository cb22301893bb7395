#include "daemon/sources/script_access.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/sources/process.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"

static uint64_t own_root;

/* A hash of the device and directory that are mounted at "/", or 0. A sandboxed service has a mount
 * namespace of its own and still shares these, and any user may read them. */
static uint64_t root_of(pid_t pid)
{
	char *path = must_format("/proc/%d/mountinfo", pid), *line = NULL;
	FILE *file = fopen(path, "re");
	uint64_t root = 0;
	size_t capacity = 0;

	while (file && !root && getline(&line, &capacity, file) > 0) {
		struct str rest = str_of(line);

		str_take_until(&rest, ' ');
		str_take_until(&rest, ' ');

		struct str device = str_take_until(&rest, ' '), dir = str_take_until(&rest, ' ');

		if (str_starts_with(rest, "/ "))
			root = hash_str(dir, hash_str(device, 0)) | 1;
	}
	/* After chroot() to a plain directory, none is listed. */
	if (file && !root && !ferror(file))
		root = 2;
	if (file)
		fclose(file);
	free(line);
	free(path);
	return root;
}

static void find_own_root(void)
{
	own_root = root_of(getpid());
}

enum process_root process_root_of(pid_t pid)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t root = pid > 0 ? root_of(pid) : 0;

	pthread_once(&once, find_own_root);
	return !root ? ROOT_UNKNOWN : root == own_root ? ROOT_OURS : ROOT_OTHER;
}

int64_t process_started_ns(pid_t pid)
{
	int64_t ticks = (int64_t)process_start_ticks(pid, &(bool){ false });

	return ticks ? clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) +
			       ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK))
		     : 0;
}
