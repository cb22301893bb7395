/* daemon/record/supervisor.h: a process between the recorder and the command.
 *
 * It does what the recorder cannot do for itself:
 * - It shares the command's process group, so a signal that it gets too has already reached the
 *   command, and is not passed on a second time.
 * - It removes the workspace, however the recorder ends. A Node that the command left running needs
 *   the workspace to start workers and children, so that waits for the last descendant. */
#pragma once

#include <signal.h>

#include "daemon/record/launch.h"

struct supervisor {
	pid_t pid;
	int channel;
	sigset_t user_mask;
	struct outcome {
		int start_error; /* an errno if the command never ran */
		int wait_status;
		bool has_survivors;
	} outcome;
};

/* From here on the signals that can be passed on wait, and do not end the caller. */
void supervisor_hold_signals(struct supervisor *supervisor);
/* Forgets those that came meanwhile. */
void supervisor_release_signals(const struct supervisor *supervisor);

/* Runs the command, passing signals on, and sets `outcome` when it has ended. Fails if
 * the outcome is unknown. Call supervisor_dismiss() either way. */
int supervisor_run(struct supervisor *supervisor, const struct launch *launch,
		   const struct workspace *workspace, struct error *error);
/* Removes the workspace, or leaves that to the supervisor if there are survivors. */
void supervisor_dismiss(struct supervisor *supervisor, const struct workspace *workspace);
