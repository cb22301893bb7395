/* daemon/sources/script_access.h: whose files the scripts in a sender's samples are.
 *
 * These read /proc, so never call them on the loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum process_root {
	ROOT_UNKNOWN, /* the process has ended */
	ROOT_OURS,
	ROOT_OTHER, /* as in a container, where a path names another file than here */
};

enum process_root process_root_of(pid_t pid);
/* The wall time by which the process had started, or 0 if it has ended. */
int64_t process_started_ns(pid_t pid);
