#include "daemon/config/config.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/config/rules.h"
#include "daemon/http/libmicrohttpd.h"
#include "daemon/http/libnghttp2.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/fleet/batch.h"
#include "lib/rules/decisions.h"

struct config *config_new(void)
{
	struct config *config = must_alloc(sizeof(*config));

	*config = (struct config){
		.references = 1,
		.redaction.credentials = true,
		.look_back_ns = 5 * NS_PER_MINUTE,
		.rotate_every_ns = NS_PER_MINUTE,
		.rotate_bytes = 64 * MiB,
		.memory_bytes = 64 * MiB,
		.spool_bytes = 2048 * MiB,
		.max_event_bytes = 4 * MiB,
		.max_connections = 10000,
	};
	return config;
}

struct config *config_retain(struct config *config)
{
	config->references++;
	return config;
}

struct listen_config *config_add_listen(struct config *config)
{
	ARRAY_RESERVE(config->listens, config->listen_capacity, config->listen_count + 1);
	return &config->listens[config->listen_count++];
}

/* The pattern is made absolute, since saved offsets must stay valid in another working
 * directory. */
int listen_parse(const char *text, struct listen_config *listen, struct error *error)
{
	if (str_starts_with(str_of(text), "http://") || str_starts_with(str_of(text), "grpc://"))
		return error_set(error, -EINVAL, "to take OpenTelemetry, listen on otlp:HOST:PORT");
	listen->is_otlp = str_starts_with(str_of(text), "otlp:") && !strchr(text, '@');
	/* An address with an @ may hold a password, so it is not quoted. */
	if (!listen->is_otlp && !str_starts_with(str_of(text), "unix:") &&
	    !str_starts_with(str_of(text), "tcp:") && !strchr(text, '@'))
		return error_set(
			error, -EINVAL,
			"the address \"%s\" must be unix:PATH or tcp:HOST:PORT, or otlp:HOST:PORT for OpenTelemetry",
			text);
	if (!listen->is_otlp)
		return address_parse(text, &listen->address, error);

	const char *rest = text + strlen("otlp:");
	int err = str_starts_with(str_of(rest), "unix:")
			  ? address_parse(rest, &listen->address, error)
			  : address_of_host("otlp", rest, &listen->address, error);

	if (!err)
		err = libmicrohttpd_load(error);
	return err ? err : libnghttp2_load(error);
}

struct address_text listen_text(const struct listen_config *listen, const struct address *address)
{
	struct address_text plain = address_text(address), out;

	if (!listen->is_otlp)
		return plain;
	snprintf(out.text, sizeof(out.text), "otlp:%.113s",
		 plain.text + (address_is_unix(address) ? 0 : strlen("tcp:")));
	return out;
}

bool config_takes_otlp(const struct config *config)
{
	for (size_t i = 0; i < config->listen_count; i++)
		if (config->listens[i].is_otlp)
			return true;
	return false;
}

struct tail_config *config_add_tail(struct config *config, const char *pattern)
{
	char *here = *pattern == '/' ? NULL : getcwd(NULL, 0);
	struct buffer whole = { 0 };

	for (const char *at = here; at && *at; at++)
		buffer_format(&whole, "%s%c", strchr("*?[{\\", *at) ? "\\" : "", *at);
	buffer_format(&whole, "%s%s", *pattern == '/' ? "" : "/", pattern);
	free(here);
	ARRAY_RESERVE(config->tails, config->tail_capacity, config->tail_count + 1);
	config->tails[config->tail_count].pattern = whole.data;
	return &config->tails[config->tail_count++];
}

struct output_config *config_add_output(struct config *config)
{
	const struct output_syntax *const *syntax = output_syntaxes;

	while ((*syntax)->key)
		syntax++;
	ARRAY_RESERVE(config->outputs, config->output_capacity, config->output_count + 1);
	config->outputs[config->output_count].syntax = *syntax;
	return &config->outputs[config->output_count++];
}

static struct output_config *find_first_directory(const struct config *config)
{
	for (size_t i = 0; i < config->output_count; i++)
		if (config->outputs[i].syntax->is_directory)
			return &config->outputs[i];
	return NULL;
}

struct output_config *config_first_directory(struct config *config)
{
	struct output_config *output = find_first_directory(config);

	return output ? output : config_add_output(config);
}

int config_set_host_name(struct config *config, const char *name, struct error *error)
{
	if (strlen(name) >= HOST_NAME_BYTES || !utf8_is_valid(str_of(name)))
		return error_set(error, -EINVAL, "a host's name is text of at most %d bytes",
				 HOST_NAME_BYTES - 1);
	free(config->host_name);
	config->host_name = must_strdup(name);
	return 0;
}

static void add_format(struct output_config *output, const struct output_format *format)
{
	for (size_t i = 0; i < output->format_count; i++)
		if (output->formats[i] == format)
			return;
	output->formats[output->format_count++] = format;
}

int config_add_formats(struct output_config *output, const char *list, struct error *error)
{
	do {
		list += strspn(list, " ");

		struct str name = { list, strcspn(list, ", ") };
		const struct output_format *format = output_format_named(name);

		if (!format) {
			struct buffer known = { 0 };

			output_format_list(&known, false);
			error_set(error, -EINVAL, "unknown format \"%.*s\"; the formats are %s",
				  STR_ARG(name), known.data);
			buffer_free(&known);
			return -EINVAL;
		}
		add_format(output, format);
		list = str_end(name);
	} while (*list++);
	return 0;
}

int config_add_keep(struct output_config *output, const char *text, struct error *error)
{
	struct size_or_duration value = parse_size_or_duration(str_of(text));

	/* A wrong guess would delete files. */
	if (value.bytes && value.ns)
		return error_set(error, -EINVAL,
				 "\"%s\" could be minutes or megabytes; write min or MB", text);
	if (value.bytes)
		output->keep.bytes = value.bytes;
	else if (value.ns)
		output->keep.age_ns = value.ns;
	else if (!parse_percentage(text, &output->keep.share_of_disk))
		return error_set(
			error, -EINVAL,
			"\"%s\" is not a limit for keep; give a size such as 5GB, a share of the disk such as 10%%, or an age such as 7d",
			text);
	return 0;
}

int config_find_conflict(const struct config *config, struct error *error)
{
	size_t most_rules = config->rules.count;
	size_t most_keep_traces = rules_count_keep_traces(&config->rules, NULL);

	if (config->output_count > CONFIG_MAX_OUTPUTS)
		return error_set(error, -EINVAL, "there may be %d outputs at most",
				 CONFIG_MAX_OUTPUTS);
	for (size_t i = 0; i < config->output_count; i++) {
		const struct output_syntax *syntax = config->outputs[i].syntax;
		int err = syntax->find_conflict
				  ? syntax->find_conflict(config, &config->outputs[i], error)
				  : 0;

		if (err)
			return err;
		most_rules = MAX(most_rules, config->rules.count + config->outputs[i].rules.count);
		most_keep_traces =
			MAX(most_keep_traces,
			    rules_count_keep_traces(&config->rules, &config->outputs[i].rules));
		for (size_t k = 0; k < i; k++)
			if (is_same_path(config->outputs[i].dir, config->outputs[k].dir))
				return error_set(
					error, -EINVAL,
					"two outputs write to %s; give each a \"dir\" of its own",
					config->outputs[i].dir);
	}
	if (most_keep_traces > DECISIONS_MAX_RULES / 2)
		return error_set(
			error, -EINVAL,
			"an output may have %d keep_trace rules, the top-level ones included; join some with `or`",
			DECISIONS_MAX_RULES / 2);
	if (most_rules > RULES_MAX)
		return error_set(
			error, -EINVAL,
			"an output may have %d rules, the top-level ones included; join some with `or`",
			RULES_MAX);
	return 0;
}

int config_check_files(const struct config *config, struct error *error)
{
	int err = broker_check_files(config->collect, error);

	for (size_t i = 0; i < config->output_count && !err; i++)
		if (config->outputs[i].syntax->check_files)
			err = config->outputs[i].syntax->check_files(&config->outputs[i], error);
	return err;
}

bool config_rotates_in_step(const struct config *config)
{
	bool any = config->collect;

	for (size_t i = 0; i < config->output_count; i++)
		any |= config->outputs[i].syntax->rotates_in_step;
	return any;
}

bool config_looks_back(const struct config *config)
{
	bool any = rules_count_trees(&config->rules);

	for (size_t i = 0; i < config->output_count; i++)
		any |= rules_count_trees(&config->outputs[i].rules) ||
		       rules_count_keep_traces(&config->rules, &config->outputs[i].rules) ||
		       config->outputs[i].syntax->looks_back;
	return any;
}

static void choose_rotation(struct config *config)
{
	const struct output_syntax *syntax = config->outputs[0].syntax;

	for (size_t i = 1; i < config->output_count; i++)
		if (config->outputs[i].syntax != syntax)
			return;
	if (syntax->rotate_every_ns && !config->has_rotate_every)
		config->rotate_every_ns = syntax->rotate_every_ns;
}

void config_complete(struct config *config)
{
	if (!config->output_count)
		config_add_output(config);
	for (size_t i = 0; i < config->output_count; i++)
		if (config->outputs[i].syntax->complete)
			config->outputs[i].syntax->complete(&config->outputs[i]);
	choose_rotation(config);

	const struct output_config *first = find_first_directory(config);

	if (!config->state_dir)
		config->state_dir =
			must_format("%s/.state", first ? first->dir : CONFIG_DEFAULT_DIR);
}

void config_clear_listens(struct config *config)
{
	broker_free(config->collect);
	config->collect = NULL;
	while (config->listen_count) {
		struct listen_config *listen = &config->listens[--config->listen_count];

		free(listen->name);
		free(listen->allow.ranges);
		*listen = (struct listen_config){ 0 };
	}
}

void config_clear_tails(struct config *config)
{
	while (config->tail_count) {
		struct tail_config *tail = &config->tails[--config->tail_count];

		free(tail->pattern);
		free(tail->name);
		*tail = (struct tail_config){ 0 };
	}
}

void config_release(struct config *config)
{
	if (!config || --config->references)
		return;
	config_clear_listens(config);
	config_clear_tails(config);
	for (size_t i = 0; i < config->output_count; i++) {
		free(config->outputs[i].dir);
		broker_free(config->outputs[i].forward);
		endpoint_free(config->outputs[i].endpoint);
		rules_free(&config->outputs[i].rules);
		expression_free(config->outputs[i].trigger.when);
	}
	rules_free(&config->rules);
	redaction_free(&config->redaction);
	free(config->tails);
	free(config->listens);
	free(config->outputs);
	free(config->state_dir);
	free(config->host_name);
	free(config->control_path);
	free(config->metrics.allow.ranges);
	free(config);
}
