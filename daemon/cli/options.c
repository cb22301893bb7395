#include "daemon/cli/options.h"

#include <errno.h>

#include "daemon/base/clock.h"
#include "lib/base/decimal.h"

#define DEFAULT_ROWS 20

static int add_filters(const struct arguments *arguments, struct filtering *filtering,
		       struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < arguments->option_count && !err; i++) {
		struct given_option option = arguments->options[i];
		struct str name = str_of(arguments->command->options[option.index].name);

		if (str_is(name, "filter"))
			err = filtering_add(filtering, RULE_KEEP, option.value, error);
		else if (str_is(name, "tree"))
			err = filtering_add(filtering, RULE_KEEP_TREE, option.value, error);
		else if (str_is(name, "keep-trace"))
			err = filtering_add(filtering, RULE_KEEP_TRACE, option.value, error);
	}
	return err;
}

enum exit_status options_read_rules(const struct arguments *arguments, const char *file,
				    const char *output_dir, struct filtering *filtering)
{
	struct error error;

	if (filtering_init(filtering, file, &error))
		return command_failed(&error);
	if (filtering_choose_output(filtering, output_dir))
		return usage_error(
			arguments,
			"--rules-of needs -c with a configuration that has the output %s",
			output_dir);
	if (add_filters(arguments, filtering, &error) || filtering_complete(filtering, &error))
		return usage_failed(arguments, &error);
	return EXIT_DONE;
}

static int unknown_format(const char *name, const char *format, const char *option,
			  struct error *error)
{
	bool is_by_suffix = !format && strcmp(name, "-") != 0;
	struct buffer list = { 0 };

	output_format_list(&list, is_by_suffix);
	if (format)
		error_set(error, 0, "unknown format \"%s\"; the formats are %s", format, list.data);
	else if (!is_by_suffix)
		error_set(error, 0, "-o - needs --%s with one of %s", option, list.data);
	else
		error_set(error, 0,
			  "cannot tell the format of %s; give --%s, or end its name with one of %s",
			  name, option, list.data);
	buffer_free(&list);
	return -EINVAL;
}

int options_read_targets(const struct arguments *arguments, int output, int format,
			 struct targets *targets, struct error *error)
{
	const char *format_name = arguments_get(arguments, format);

	for (size_t i = 0; i < arguments->option_count; i++) {
		const char *name = arguments->options[i].value;

		if (arguments->options[i].index != output)
			continue;

		const struct output_format *chosen =
			format_name ? output_format_named(str_of(format_name))
				    : output_format_of_path(name);
		int err = chosen ? targets_add(targets, name, chosen, error)
				 : unknown_format(name, format_name,
						  arguments->command->options[format].name, error);

		if (err)
			return err;
	}
	if (!targets->count)
		return error_set(error, -EINVAL,
				 "name a file to write with -o, such as -o trace.pftrace");
	return 0;
}

int options_read_filter(const struct arguments *arguments, struct expression **filter,
			struct error *error)
{
	struct buffer all = { 0 };
	unsigned count = 0;
	int err = 0;

	for (size_t i = 0; i < arguments->option_count && !err; i++) {
		const char *text = arguments->options[i].value;

		if (strcmp(arguments->command->options[arguments->options[i].index].name,
			   "filter") != 0)
			continue;
		buffer_format(&all, "%s(%s)", count++ ? " and " : "", text);
		expression_free(*filter);
		*filter = NULL;
		if ((err = expression_compile(text, filter, error)))
			error_set(error, err, "--filter: %s", error->text);
	}
	if (!err && count > 1) {
		expression_free(*filter);
		*filter = NULL;
		err = expression_compile(all.data, filter, error);
	}
	buffer_free(&all);
	return err;
}

int options_read_row_count(const char *text, bool is_json, size_t *rows, struct error *error)
{
	int64_t number = is_json ? INT64_MAX : DEFAULT_ROWS;

	if (text && (!decimal_to_integer(str_of(text), &number) || number < 1))
		return error_set(error, -EINVAL, "--top takes a count, such as 50");
	*rows = (size_t)number;
	return 0;
}

int options_read_window(const struct arguments *arguments, struct time_window *window,
			struct error *error)
{
	return time_window_parse(
		window,
		(struct window_text){ .last = arguments_named(arguments, "last"),
				      .since = arguments_named(arguments, "since"),
				      .until = arguments_named(arguments, "until") },
		clock_ns(CLOCK_REALTIME), error);
}

int options_read_selection(const struct arguments *arguments, struct selection *selection,
			   struct error *error)
{
	*selection =
		(struct selection){ .inputs = arguments->operands,
				    .input_count = arguments->operand_count,
				    .control_path = arguments_named(arguments, "control"),
				    .trace = arguments_named(arguments, "trace"),
				    .sample_type = arguments_named(arguments, "sample-type"),
				    .source_maps_dir = arguments_named(arguments, "source-maps") };
	if (selection->input_count && selection->control_path)
		return error_set(error, -EINVAL, "give files to read or --control, not both");
	return options_read_window(arguments, &selection->window, error);
}
