/* daemon/core/daemon.h: connects, starts and stops the sources, intake, outputs and controls. */
#pragma once

#include "daemon/core/reload.h"

/* Takes over `config`, and runs until SIGTERM or SIGINT. Returns the process's exit status,
 * which is EXIT_FAILURE if it could not start, or left events unwritten. */
int daemon_run(struct config *config, config_loader *load_config, const void *load_context);
/* The same, but it takes no events, and stops once the spool is finished. A process calls only one
 * of the two. */
int daemon_finish(struct config *config);
