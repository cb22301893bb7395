/* daemon/query/targets.h: the files that a command was asked to write with -o. */
#pragma once

#include "daemon/query/loader.h"

#define TARGETS_MAX 16
#define OUTPUT_OPTION                                                                              \
	{                                                                                          \
		'o', "output", "OUT", "a file to write, or - for standard output; may be repeated" \
	}
#define FORMAT_OPTION(name)                                                                \
	{                                                                                  \
		0, name, "FORMAT", "the outputs' format (default: told by their suffixes)" \
	}

/* A zeroed one has none. */
struct targets {
	struct export_file files[TARGETS_MAX];
	const char *names[TARGETS_MAX]; /* as the user gave them */
	size_t count;
	const char *format_option; /* for messages; NULL for --to */
};

/* Adds each use of that option, of which there must be one. `format` is the value of --to, or NULL.
 * Returns NULL, or what is wrong with the usage, to be freed. */
char *targets_read(struct targets *targets, const struct arguments *arguments, int option,
		   const char *format);
/* Returns as above if a target is one of the inputs. */
char *targets_check_inputs(const struct targets *targets, char *const *inputs, size_t count);
/* Finds out before the work whether they can be written, and sees that an interruption leaves no
 * half file. Logs and returns false on failure. */
bool targets_prepare(struct targets *targets);
/* Writes what is loaded, and says what the formats leave out. `event_count` may be NULL. */
bool targets_write(const struct targets *targets, struct loader *loader,
		   struct filtering *filtering, uint64_t *event_count);
void targets_free(struct targets *targets);

/* Says what none of the route's files has a place for. `who_has` is such as "this format has". */
void log_left_out(const struct export_route *route, const char *who_has);
