/* daemon/commands/targets.h: the files that a command was asked to write with -o. */
#pragma once

#include "lib/pipeline/export.h"

#define TARGETS_MAX 16

/* A zeroed one has none. */
struct targets {
	struct export_file files[TARGETS_MAX];
	const char *names[TARGETS_MAX]; /* as the user gave them */
	size_t count;
};

/* `format` is the value of --to, or NULL. Returns NULL, or what is wrong with the usage, to be
 * freed. */
char *targets_add(struct targets *targets, const char *name, const char *format);
/* Returns as above if a target is one of the inputs. */
char *targets_check_inputs(const struct targets *targets, char *const *inputs, size_t count);
/* Finds out before the work whether they can be written, and sees that an interruption leaves no
 * half file. Logs and returns false on failure. */
bool targets_prepare(struct targets *targets);
void targets_free(struct targets *targets);
