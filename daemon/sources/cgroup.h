/* daemon/sources/cgroup.h: names the service or container that a process runs in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Sets `name` to "api.service" or "container-0123456789ab". False if in neither, or in ours. */
bool cgroup_name_of(pid_t pid, char *name, size_t room);
