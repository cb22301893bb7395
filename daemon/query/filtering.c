#include "daemon/query/filtering.h"

#include "daemon/base/log.h"
#include "daemon/config/rules.h"
#include "lib/base/units.h"

static bool choose_output(struct filtering *filtering, const char *dir)
{
	const struct config *config = filtering->config;

	for (size_t i = 0; i < config->output_count; i++) {
		const struct output_config *output = &config->outputs[i];

		/* The rules of an only output are all the rules there are. */
		if (dir ? !strcmp(dir, output->dir) || !strcmp(dir, basename(output->dir))
			: config->output_count == 1)
			filtering->output_rules = &output->rules;
		else if (!dir && output->rules.count)
			log_info(
				"the rules of the output %s are not applied; add --rules-of %s for that",
				output->dir, output->dir);
	}
	return !dir || filtering->output_rules;
}

enum exit_status filtering_init(struct filtering *filtering, const struct arguments *arguments,
				const char *file, const char *output_dir)
{
	struct config *config = config_new();

	*filtering = (struct filtering){ .config = config };
	config->redaction.credentials = file;

	char *problem = file ? config_read_file(config, file) : NULL;

	if (problem) {
		log_problem(problem);
		return EXIT_FAILED;
	}
	if (!choose_output(filtering, output_dir))
		return usage_error(
			arguments,
			"--rules-of needs -c with a configuration that has the output %s",
			output_dir);
	for (size_t i = 0; i < arguments->option_count && !problem; i++) {
		struct given_option option = arguments->options[i];
		struct str name = str_of(arguments->command->options[option.index].name);

		if (str_is(name, "filter") || str_is(name, "tree"))
			problem = config_add_filter(
				&config->rules, str_is(name, "tree") ? RULE_KEEP_TREE : RULE_KEEP,
				option.value);
	}
	if (problem || (problem = config_find_conflict(config)))
		return usage_problem(arguments, problem);
	filtering->redactor = rule_redactor_init(&filtering->rule_redactor, &config->redaction);
	return EXIT_DONE;
}

bool filtering_apply(struct filtering *filtering, struct export_options *options,
		     struct export_route *route)
{
	options->rules = &filtering->config->rules;
	options->rule_counts = filtering->common_counts;
	route->rules = filtering->output_rules;
	route->rule_counts = filtering->output_counts;
	if (!route->rules || options->rules->count + route->rules->count <= RULES_MAX)
		return true;
	log_error("with the daemon's rules these are more than %d; join some with `and`",
		  RULES_MAX);
	return false;
}

bool filtering_has_rules(const struct filtering *filtering)
{
	return filtering->config->rules.count ||
	       (filtering->output_rules && filtering->output_rules->count);
}

static void report(const struct rules *rules, const struct rule_counts *counts)
{
	for (size_t i = 0; rules && i < rules->count; i++)
		log_info("%s: matched %s, dropped %s", rules->items[i].label,
			 format_count(counts[i].matched).text,
			 format_count(counts[i].dropped).text);
}

void filtering_report(const struct filtering *filtering)
{
	report(&filtering->config->rules, filtering->common_counts);
	report(filtering->output_rules, filtering->output_counts);
}

void filtering_free(struct filtering *filtering)
{
	rule_redactor_free(&filtering->rule_redactor);
	config_release(filtering->config);
}
