/* daemon/cli/command.h: what a command is, and how it reads its arguments. */
#pragma once

#include <stdbool.h>

#include "lib/base/compiler.h"
#include "lib/base/error.h"

enum exit_status {
	EXIT_DONE = 0,
	EXIT_FAILED = 1,
	EXIT_USAGE = 2
};

struct option_spec {
	char letter; /* 0 if it has only the long name */
	const char *name;
	const char *value; /* what the help calls it; NULL for a switch */
	const char *help;
};

/* A command line after parsing. */
struct arguments {
	const struct command *command;
	struct given_option {
		int index; /* in the command's options */
		const char *value;
	} * options;
	size_t option_count;
	char **operands;
	size_t operand_count;
};

struct command {
	const char *name;
	const char *operands;     /* for the usage line; NULL if it takes none */
	const char *operand_hint; /* what to write instead, if it takes none; may be NULL */
	const char *summary;
	const char *details, *example;
	const struct option_spec *options; /* ends with a zeroed one */
	enum exit_status (*run)(const struct arguments *arguments);
};

extern const struct command run_command, record_command, convert_command, find_command, why_command,
	stats_command, diff_command, open_command, check_command, snapshot_command, top_command,
	status_command, flush_command, reload_command, send_command, index_command;

/* Parses `argv`, which starts at the command's name, and runs it or prints its help. */
enum exit_status command_main(const struct command *command, int argc, char **argv);
/* The last value given for an option, "" for a switch, or NULL. */
const char *arguments_get(const struct arguments *arguments, int index);
/* The same by its long name, which the command need not have. */
const char *arguments_named(const struct arguments *arguments, const char *name);
/* Logs the error, and returns EXIT_FAILED. */
enum exit_status command_failed(const struct error *error);
/* These log what is wrong and where to find help, and return EXIT_USAGE. */
enum exit_status usage_error(const struct arguments *arguments, const char *format, ...)
	PRINTF_LIKE(2);
enum exit_status usage_failed(const struct arguments *arguments, const struct error *error);
