/* daemon/record/private_daemon.h: the daemon, as a quiet child process in a workspace. */
#pragma once

#include <sys/types.h>

#include "daemon/record/workspace.h"

/* Returns its pid once it listens, or a negative errno. It dies with the caller. */
pid_t private_daemon_start(const struct workspace *workspace, struct error *error);
/* Has it read what is left and finish its files. Fails if events were lost. */
int private_daemon_stop(pid_t pid, struct error *error);
