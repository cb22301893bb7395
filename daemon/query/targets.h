/* daemon/query/targets.h: the files that a command was asked to write with -o. */
#pragma once

#include "daemon/query/loader.h"

#define TARGETS_MAX 16

/* A zeroed one has none. */
struct targets {
	struct export_file files[TARGETS_MAX];
	const char *names[TARGETS_MAX]; /* as the user gave them */
	size_t count;
};

/* "-" is standard output. Fails for one too many, or one that is there already. */
int targets_add(struct targets *targets, const char *name, const struct output_format *format,
		struct error *error);
/* Fails if a target is one of the inputs. */
int targets_check_inputs(const struct targets *targets, char *const *inputs, size_t count,
			 struct error *error);
/* Checks before the work that they can be written, and has a signal remove the unfinished files. */
int targets_prepare(struct targets *targets, struct error *error);
/* Writes what is loaded, and says what the formats leave out. `event_count` may be NULL. */
int targets_write(const struct targets *targets, struct loader *loader, struct filtering *filtering,
		  uint64_t *event_count, struct error *error);
void targets_free(struct targets *targets);

/* Says what none of the route's files has a place for. `who_has` is such as "this format has". */
void log_left_out(const struct export_route *route, const char *who_has);
