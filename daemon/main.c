/* Finds the command that the first argument names, and runs it. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/allocator.h"
#include "daemon/base/log.h"
#include "daemon/cli/command.h"
#include "lib/base/suggest.h"

static const struct command *const commands[] = {
	&run_command,   &record_command,   &convert_command, &find_command,
	&why_command,   &stats_command,    &diff_command,    &open_command,
	&check_command, &snapshot_command, &top_command,     &status_command,
	&flush_command, &reload_command,   &send_command,    &index_command
};

static void print_help(FILE *out)
{
	fputs("Usage: traced COMMAND [ARGUMENT...]\n\n"
	      "Keeps your services' traces in files, and explains why a request was slow.\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\n'traced COMMAND --help' describes a command. 'traced --version' prints the\n"
	      "version.\n\n"
	      "Examples:\n"
	      "  traced run --listen otlp:127.0.0.1:4318    start a daemon for OpenTelemetry\n"
	      "  traced find                                list the slowest recent requests\n"
	      "  traced why                                 explain the slowest one\n",
	      out);
}

static const struct command *command_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (!strcmp(name, commands[i]->name))
			return commands[i];
	return NULL;
}

static enum exit_status refuse_command(const char *name)
{
	const char *names[COUNT_OF(commands) + 1] = { 0 };
	struct buffer hint = { 0 };

	for (size_t i = 0; i < COUNT_OF(commands); i++)
		names[i] = commands[i]->name;
	suggest_word(&hint, str_of(name), names);
	log_error("unknown command \"%s\"; %s", name, hint.data);
	fputs("Try 'traced --help'.\n", stderr);
	buffer_free(&hint);
	return EXIT_USAGE;
}

static enum exit_status dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}

	const char *name = argv[1];
	const struct command *command = command_named(name);

	if (command)
		return command_main(command, argc - 1, argv + 1);
	if (!strcmp(name, "--version") || !strcmp(name, "-V")) {
		puts("traced " TRACED_VERSION);
	} else if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
		if (argc > 2 && (command = command_named(argv[2])))
			return command_main(command, 2, (char *[]){ argv[2], "--help", NULL });
		print_help(stdout);
	} else {
		return refuse_command(name);
	}
	return EXIT_DONE;
}

int main(int argc, char **argv)
{
	allocator_tune(false);
	/* A file size limit is then an ordinary write error. */
	signal(SIGXFSZ, SIG_IGN);

	enum exit_status status = dispatch(argc, argv);

	/* A report that a full disk cut short must not pass for a whole one. */
	if (status == EXIT_DONE && (fflush(stdout) != 0 || ferror(stdout))) {
		log_error("cannot write to standard output");
		return EXIT_FAILED;
	}
	return (int)status;
}
