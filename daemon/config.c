#include "daemon/config.h"

#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/base/units.h"

void config_init(struct config *config)
{
	*config = (struct config){
		.rotate_every_ns = NS_PER_MINUTE,
		.rotate_bytes = 64 * MiB,
		.memory_bytes = 64 * MiB,
		.spool_bytes = 1024 * MiB,
		.max_event_bytes = 4 * MiB,
		.max_connections = 10000,
	};
}

struct listen_config *config_add_listen(struct config *config)
{
	ARRAY_RESERVE(config->listens, config->listen_capacity, config->listen_count + 1);
	return &config->listens[config->listen_count++];
}

/* A stored path must mean the same to a process that starts elsewhere. */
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
	ARRAY_RESERVE(config->outputs, config->output_capacity, config->output_count + 1);
	return &config->outputs[config->output_count++];
}

static void add_format(struct output_config *output, const struct output_format *format)
{
	for (size_t i = 0; i < output->format_count; i++)
		if (output->formats[i] == format)
			return;
	output->formats[output->format_count++] = format;
}

char *config_set_formats(struct output_config *output, const char *list)
{
	output->format_count = 0;
	do {
		list += strspn(list, " ");

		struct str name = { list, strcspn(list, ", ") };
		const struct output_format *format = output_format_named(name);

		if (!format) {
			struct buffer problem = { 0 };

			buffer_format(&problem, "unknown format \"%.*s\"; the formats are ",
				      STR_ARG(name));
			output_format_list(&problem, false);
			return problem.data;
		}
		add_format(output, format);
		list = str_end(name);
	} while (*list++);
	return NULL;
}

void config_complete(struct config *config)
{
	if (!config->output_count)
		config_add_output(config);
	for (struct output_config *output = config->outputs;
	     output < config->outputs + config->output_count; output++) {
		if (!output->dir)
			output->dir = must_strdup("traces");
		if (!output->format_count)
			free(config_set_formats(output, "perfetto,speedscope"));
	}
	if (!config->state_dir)
		config->state_dir = must_format("%s/.state", config->outputs[0].dir);
}

struct memory_shares config_memory_shares(const struct config *config)
{
	size_t part = (size_t)config->memory_bytes / 64;

	return (struct memory_shares){
		.unfinished_events = MAX(12 * part, (size_t)config->max_event_bytes + MiB),
		.reader_tables = 12 * part,
		.symbols = 3 * part,
		.catalog = 4 * part, /* and as much again for the segment being finished */
		.spool_queue = 2 * part,
		.sorting = 12 * part,
	};
}

void config_free(struct config *config)
{
	for (size_t i = 0; i < config->listen_count; i++)
		free(config->listens[i].name);
	for (size_t i = 0; i < config->output_count; i++)
		free(config->outputs[i].dir);
	for (size_t i = 0; i < config->tail_count; i++) {
		free(config->tails[i].pattern);
		free(config->tails[i].name);
	}
	free(config->tails);
	free(config->listens);
	free(config->outputs);
	free(config->state_dir);
}
