/* daemon/record/launch.h: starts the command, set up to send to a workspace.
 *
 * Node's `--prof` writes each sample as it is taken, so no way of dying loses the profile, but
 * NODE_OPTIONS refuses that flag. It is added to a command that is Node, by a `node` put first in
 * PATH, and by preload.cjs, which has the client sample any Node that these ways miss.
 *
 * V8 prints its log to standard output if it cannot open the file, so a Node whose user may not
 * write to the workspace gets no flags. */
#pragma once

#include <signal.h>

#include "daemon/record/workspace.h"
#include "lib/base/compiler.h"

struct launch {
	char *file;
	char **argv;
	char *log_flag;
	bool yields_stdout; /* the command's output goes to standard error */
};

/* Writes Node's files into the workspace and changes this process's environment. `words` must
 * outlast the launch. Free it even after a failure. */
int launch_prepare(struct launch *launch, const struct workspace *workspace, char *const *words,
		   size_t count, struct error *error);
/* Returns the command's pid, or a negative errno. `mask` is its signal mask. */
pid_t launch_start(const struct launch *launch, const sigset_t *mask);
void launch_free(struct launch *launch);
