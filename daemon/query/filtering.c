#include "daemon/query/filtering.h"

#include <errno.h>

#include "daemon/base/log.h"
#include "daemon/config/rules.h"
#include "lib/base/units.h"

int filtering_init(struct filtering *filtering, const char *file, struct error *error)
{
	*filtering = (struct filtering){ .config = config_new() };
	filtering->config->redaction.credentials = file;
	return file ? config_read_file(filtering->config, file, error) : 0;
}

int filtering_choose_output(struct filtering *filtering, const char *dir)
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
	return !dir || filtering->output_rules ? 0 : -ENOENT;
}

int filtering_add(struct filtering *filtering, enum rule_kind kind, const char *expression,
		  struct error *error)
{
	return config_add_filter(&filtering->config->rules, kind, expression, error);
}

int filtering_complete(struct filtering *filtering, struct error *error)
{
	struct config *config = filtering->config;
	int err = config_find_conflict(config, error);

	if (!err)
		filtering->redactor =
			rule_redactor_init(&filtering->rule_redactor, &config->redaction);
	return err;
}

int filtering_apply(struct filtering *filtering, struct export_options *options,
		    struct export_route *route, struct error *error)
{
	options->rules = &filtering->config->rules;
	options->rule_counts = filtering->common_counts;
	route->rules = filtering->output_rules;
	route->rule_counts = filtering->output_counts;
	if (!route->rules || options->rules->count + route->rules->count <= RULES_MAX)
		return 0;
	return error_set(error, -E2BIG,
			 "with the daemon's rules these are more than %d; join some with `and`",
			 RULES_MAX);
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
