#include "daemon/cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/base/suggest.h"

#define MAX_OPTIONS 24
#define FIRST_LONG_ONLY 256
#define MIN_TRACE_ID_DIGITS 8

static void print_help(const struct command *command)
{
	printf("Usage: traced %s [OPTION...]%s%s\n\n%s.\n\n%s\nOptions:\n", command->name,
	       command->operands ? " " : "", command->operands ? command->operands : "",
	       command->summary, command->details);
	for (const struct option_spec *option = command->options; option->name; option++) {
		int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

		width += printf("--%s %s", option->name, option->value ? option->value : "");
		printf("%*s%s\n", MAX(26 - width, 1), "", option->help);
	}
	printf("  -h, --help              show this help\n\nExample:\n  %s\n", command->example);
}

enum exit_status command_failed(const struct error *error)
{
	log_error_of(error);
	return EXIT_FAILED;
}

enum exit_status usage_failed(const struct arguments *arguments, const struct error *error)
{
	log_error_of(error);
	fprintf(stderr, "Try 'traced %s --help'.\n", arguments->command->name);
	return EXIT_USAGE;
}

enum exit_status usage_error(const struct arguments *arguments, const char *format, ...)
{
	struct error error;
	va_list values;

	va_start(values, format);
	vsnprintf(error.text, sizeof(error.text), format, values);
	va_end(values);
	return usage_failed(arguments, &error);
}

const char *arguments_get(const struct arguments *arguments, int index)
{
	for (size_t i = arguments->option_count; i--;)
		if (arguments->options[i].index == index)
			return arguments->options[i].value;
	return NULL;
}

const char *arguments_named(const struct arguments *arguments, const char *name)
{
	for (int i = 0; arguments->command->options[i].name; i++)
		if (!strcmp(arguments->command->options[i].name, name))
			return arguments_get(arguments, i);
	return NULL;
}

static int code_of(const struct option_spec *options, int index)
{
	return options[index].letter ? options[index].letter : FIRST_LONG_ONLY + index;
}

static enum exit_status refuse_long_option(const struct arguments *arguments, const char *word)
{
	const char *names[MAX_OPTIONS + 2] = { "help" };
	struct str name = { word + strspn(word, "-"), 0 };
	struct buffer hint = { 0 };

	name.len = strcspn(name.data, "=");
	for (int i = 0; arguments->command->options[i].name; i++)
		names[i + 1] = arguments->command->options[i].name;
	if (word_index(name, names) >= 0)
		return usage_error(arguments, "--%.*s takes no value", STR_ARG(name));
	suggest_word(&hint, name, names);

	enum exit_status status =
		usage_error(arguments, "unknown option --%.*s; %s", STR_ARG(name), hint.data);

	buffer_free(&hint);
	return status;
}

/* After getopt_long() has returned '?' or ':'. `word` is the last that it has finished with. */
static enum exit_status refuse_option(const struct arguments *arguments, int code, const char *word)
{
	if (code == ':')
		return usage_error(arguments, "%s needs a value", word);
	if (optopt > ' ' && optopt <= '~' && optopt != 'h')
		return usage_error(arguments, "unknown option -%c; a long option starts with --",
				   optopt);
	if (!str_starts_with(str_of(word), "--"))
		return usage_error(arguments, "unknown option %s", word);
	return refuse_long_option(arguments, word);
}

/* Returns whether the command should run; if not, `status` is the result. */
static bool parse(struct arguments *arguments, int argc, char **argv, enum exit_status *status)
{
	const struct option_spec *specs = arguments->command->options;
	struct option longs[MAX_OPTIONS + 2] = { { "help", no_argument, NULL, 'h' } };
	char shorts[2 * MAX_OPTIONS + 3] = ":h", *next_short = shorts + 2;

	for (int i = 0; specs[i].name; i++) {
		longs[i + 1] = (struct option){ specs[i].name,
						specs[i].value ? required_argument : no_argument,
						NULL, code_of(specs, i) };
		if (specs[i].letter)
			next_short += sprintf(next_short, "%c%s", specs[i].letter,
					      specs[i].value ? ":" : "");
	}
	for (int code; (code = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
		int index = 0;

		if (code == 'h') {
			print_help(arguments->command);
			*status = EXIT_DONE;
			return false;
		}
		if (code == '?' || code == ':') {
			*status = refuse_option(arguments, code, argv[optind - 1]);
			return false;
		}
		while (code_of(specs, index) != code)
			index++;
		arguments->options =
			must_realloc(arguments->options,
				     (arguments->option_count + 1) * sizeof(*arguments->options));
		arguments->options[arguments->option_count++] =
			(struct given_option){ index, optarg ? optarg : "" };
	}
	arguments->operands = argv + optind;
	arguments->operand_count = (size_t)(argc - optind);
	if (arguments->operand_count && !arguments->command->operands) {
		const char *hint = arguments->command->operand_hint;

		*status = usage_error(
			arguments, "unexpected argument \"%s\"; %s", arguments->operands[0],
			hint ? hint
			     : "this command takes only options; put a value with spaces in quotes");
		return false;
	}
	return true;
}

/* Says what to do about an input that cannot be read. The commands with --trace read inputs, and
 * in `traced why 4bf92f35` the id is taken for one. */
static void hint_at_inputs(const struct arguments *arguments)
{
	const struct option_spec *option = arguments->command->options;

	while (option->name && strcmp(option->name, "trace") != 0)
		option++;
	for (size_t i = 0; option->name && i < arguments->operand_count; i++) {
		const char *operand = arguments->operands[i];
		size_t digits = strspn(operand, "0123456789abcdefABCDEF");

		if (access(operand, R_OK) == 0)
			continue;
		if (errno == EACCES)
			log_info("to read %s, use sudo, or join its group and log in again",
				 operand);
		else if (digits >= MIN_TRACE_ID_DIGITS && !operand[digits])
			log_info("if that is a trace id, write --trace %s", operand);
	}
}

enum exit_status command_main(const struct command *command, int argc, char **argv)
{
	struct arguments arguments = { .command = command };
	enum exit_status status = EXIT_USAGE;

	if (parse(&arguments, argc, argv, &status))
		status = command->run(&arguments);
	if (status == EXIT_FAILED)
		hint_at_inputs(&arguments);
	free(arguments.options);
	return status;
}
