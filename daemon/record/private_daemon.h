/* daemon/record/private_daemon.h: the daemon, as a quiet child process in a workspace. */
#pragma once

#include <sys/types.h>

#include "daemon/record/workspace.h"

/* Returns its pid once it listens. Logs and returns -1 on failure. It dies with the caller. */
pid_t private_daemon_start(const struct workspace *workspace);
/* Has it read what is left and finish its files. Logs and returns false if events were lost. */
bool private_daemon_stop(pid_t pid);
