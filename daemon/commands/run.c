#include "daemon/commands/command.h"
#include "daemon/daemon.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

enum {
	LISTEN,
	TAIL,
	OUT,
	FORMAT,
	ROTATE
};

static const struct option_spec options[] = {
	[LISTEN] = { 0, "listen", "ADDR", "unix:PATH or tcp:HOST:PORT; may be repeated" },
	[TAIL] = { 0, "tail", "GLOB",
		   "follow these v8.log or NDJSON files; quote it; may be repeated" },
	[OUT] = { 0, "out", "DIR", "where files go (default: ./traces)" },
	[FORMAT] = { 0, "format", "LIST", "formats to write (default: perfetto,speedscope)" },
	[ROTATE] = { 0, "rotate", "DURATION",
		     "start new files this often (default: 60s), or at a size" },
	{ 0 },
};

static char *set_rotation(struct config *config, const char *text)
{
	int64_t value;

	if (parse_duration(str_of(text), &value) && value >= NS_PER_MS)
		config->rotate_every_ns = value;
	else if (parse_size(str_of(text), &value) && value > 0)
		config->rotate_bytes = value;
	else
		return must_format(
			"--rotate takes a duration such as 30s or 5m, or a size such as 16MiB, not \"%s\"",
			text);
	return NULL;
}

static struct output_config *first_output(struct config *config)
{
	return config->output_count ? &config->outputs[0] : config_add_output(config);
}

/* Returns NULL, or what is wrong, to be freed. */
static char *apply(struct config *config, struct given_option option)
{
	switch (option.index) {
	case LISTEN:
		return address_parse(option.value, &config_add_listen(config)->address);
	case TAIL:
		config_add_tail(config, option.value);
		return *option.value ? NULL : must_strdup("--tail needs a pattern");
	case OUT:
		free(first_output(config)->dir);
		first_output(config)->dir = must_strdup(option.value);
		return *option.value ? NULL : must_strdup("--out needs a directory");
	case FORMAT:
		return config_set_formats(first_output(config), option.value);
	default:
		return set_rotation(config, option.value);
	}
}

static enum exit_status run(const struct arguments *arguments)
{
	struct config config;
	char *problem = NULL;

	config_init(&config);
	for (size_t i = 0; i < arguments->option_count && !problem; i++)
		problem = apply(&config, arguments->options[i]);
	config_complete(&config);

	enum exit_status status = problem               ? usage_problem(arguments, problem)
				  : daemon_run(&config) ? EXIT_DONE
							: EXIT_FAILED;

	config_free(&config);
	return status;
}

const struct command run_command = {
	.name = "run",
	.summary = "Collect trace events and write rotating files",
	.details = "With no options it listens on a socket that only you can reach.\n"
		   "SIGUSR1 finishes the current files; SIGTERM and SIGINT finish them and stop.\n",
	.example = "traced run --listen tcp:127.0.0.1:7447 --tail 'logs/*v8.log' --rotate 10s",
	.options = options,
	.run = run,
};
