/* daemon/daemon.h: joins sources, intake and outputs, and sees to starting and stopping. */
#pragma once

#include "daemon/config/config.h"

/* Runs until SIGTERM or SIGINT. False if it could not start, or left events unwritten. */
bool daemon_run(const struct config *config);
