/* daemon/terminal/progress.h: a line on the terminal that says what a slow command is doing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one shows nothing. */
struct progress {
	bool on_terminal, is_shown;
	int64_t due_ns;
};

void progress_init(struct progress *progress);
/* False without a terminal, for a quick command, and just after the line has changed. */
bool progress_is_due(const struct progress *progress);
/* Replaces the line, or starts it if it is due. */
void progress_show(struct progress *progress, const char *text);
/* Before anything else is written to standard error. */
void progress_clear(struct progress *progress);
