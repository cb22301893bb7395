#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/config/rules.h"
#include "daemon/core/daemon.h"
#include "daemon/core/left_spool.h"
#include "daemon/outputs/nats/nats_output.h"
#include "lib/base/alloc.h"
#include "lib/base/units.h"

enum {
	CONFIG,
	LISTEN,
	ALLOW,
	TAIL,
	OUT,
	FORMAT,
	FILTER,
	ROTATE,
	KEEP,
	CONTROL,
	FORWARD,
	HOST,
	PARTITIONS
};

static const struct option_spec options[] = {
	[CONFIG] = { 'c', "config", "FILE", "a configuration file; the other options override it" },
	[LISTEN] = { 0, "listen", "ADDR",
		     "unix:PATH, tcp:HOST:PORT or nats://HOST:PORT; may be repeated" },
	[ALLOW] = { 0, "allow", "RANGE", "who may use a TCP address, such as 10.0.0.0/8" },
	[TAIL] = { 0, "tail", "GLOB", "follow these v8.log or NDJSON files; quote it" },
	[OUT] = { 0, "out", "DIR", "where files go (default: ./traces)" },
	[FORMAT] = { 0, "format", "LIST", "formats to write (default: perfetto,speedscope)" },
	[FILTER] = { 0, "filter", "EXPR", "keep only what matches, such as 'dur > 1ms'" },
	[ROTATE] = { 0, "rotate", "WHEN", "new files this often (default: 60s), or at a size" },
	[KEEP] = { 0, "keep", "LIMIT", "delete files past 5GB, 10% or 7d (default: never)" },
	[CONTROL] = { 0, "control", "PATH", "the socket for status, snapshot, top and the like" },
	[FORWARD] = { 0, "forward", "URL",
		      "send events on to nats://HOST:PORT; files need --out too" },
	[HOST] = { 0, "host", "NAME", "the name to forward under (default: the machine's)" },
	[PARTITIONS] = { 0, "partitions", "LIST",
			 "which hosts to collect from nats://, such as 0-7 of 0-15" },
	{ 0 },
};

/* Those below return NULL, or what is wrong, to be freed. */

static char *set_rotation(struct config *config, const char *text)
{
	struct size_or_duration value = parse_size_or_duration(str_of(text));

	if (value.ns >= NS_PER_MS)
		config->rotate_every_ns = value.ns;
	else if (value.bytes)
		config->rotate_bytes = value.bytes;
	else
		return must_format(
			"--rotate takes a duration such as 30s or 5m, or a size such as 16MiB, not \"%s\"",
			text);
	return NULL;
}

static char *add_listen(struct config *config, const struct arguments *arguments, const char *text)
{
	struct listen_config *listen = config_add_listen(config);
	char *problem = address_parse(text, &listen->address);

	for (size_t i = 0;
	     i < arguments->option_count && !problem && !address_is_unix(&listen->address); i++)
		if (arguments->options[i].index == ALLOW)
			problem = allow_list_add(&listen->allow, arguments->options[i].value);
	if (!problem && !address_is_local(&listen->address) && !listen->allow.count)
		return must_format(
			"other hosts can reach %s, so say which may send, as in --allow 10.0.0.0/8",
			text);
	return problem;
}

static char *set_collect(struct config *config, const char *text)
{
	config->listens_nowhere = true;
	return config->collect ? must_strdup(BROKER_ONLY_ONE)
			       : broker_parse(text, &config->collect);
}

static char *set_forward(struct config *config, const char *text)
{
	struct broker *broker;
	char *problem = broker_parse(text, &broker);

	if (!problem)
		nats_output_set_broker(config, broker);
	return problem;
}

static char *set_partitions(struct config *config, const char *text)
{
	if (!config->collect)
		return must_strdup("--partitions goes with --listen nats://HOST:PORT");
	config->collect->partitions = 0;
	return broker_parse_partitions(text, &config->collect->partitions);
}

static char *apply(struct config *config, const struct arguments *arguments,
		   struct given_option option)
{
	if (!*option.value)
		return must_format("--%s needs a value", options[option.index].name);
	switch (option.index) {
	case LISTEN:
		return is_broker_url(option.value) ? set_collect(config, option.value)
						   : add_listen(config, arguments, option.value);
	case ALLOW:
		return arguments_get(arguments, LISTEN) ? NULL
							: must_strdup("--allow goes with --listen");
	case TAIL:
		config_add_tail(config, option.value);
		return NULL;
	case OUT:
		free(config_first_directory(config)->dir);
		config_first_directory(config)->dir = must_strdup(option.value);
		return NULL;
	case FORMAT:
		return config_add_formats(config_first_directory(config), option.value);
	case FILTER:
		return config_add_filter(&config->rules, RULE_KEEP, option.value);
	case ROTATE:
		return set_rotation(config, option.value);
	case KEEP:
		return config_add_keep(config_first_directory(config), option.value);
	case CONTROL:
		free(config->control_path);
		config->control_path = must_strdup(option.value);
		config->control_mode = 0600;
		return NULL;
	case FORWARD:
		return set_forward(config, option.value);
	case HOST:
		return config_set_host_name(config, option.value);
	default:
		return NULL;
	}
}

static bool names_broker(struct given_option option)
{
	return (option.index == FORWARD || option.index == LISTEN) && is_broker_url(option.value);
}

/* A flag replaces a broker whole, so that no host gets the credentials meant for another. That must
 * not turn off the file's TLS unnoticed. */
static char *check_brokers(const struct config *config, const struct arguments *arguments)
{
	for (size_t i = 0; i < arguments->option_count; i++) {
		struct given_option option = arguments->options[i];
		const struct broker *replaced =
			option.index == FORWARD ? nats_output_broker(config) : config->collect;

		if (names_broker(option) && replaced && broker_uses_tls(replaced))
			return must_format(
				"--%s would drop the TLS settings of %s; change the address in the configuration instead",
				options[option.index].name, replaced->shown);
	}
	return NULL;
}

static char *apply_flags(struct config *config, const struct arguments *arguments)
{
	char *problem = check_brokers(config, arguments);

	if (arguments_get(arguments, LISTEN))
		config_clear_listens(config);
	if (arguments_get(arguments, TAIL))
		config_clear_tails(config);
	if (arguments_get(arguments, FORMAT))
		config_first_directory(config)->format_count = 0;
	if (arguments_get(arguments, KEEP))
		config_first_directory(config)->keep = (struct retention){ 0 };
	for (size_t i = 0; i < arguments->option_count && !problem; i++)
		problem = apply(config, arguments, arguments->options[i]);
	if (!problem && arguments_get(arguments, PARTITIONS))
		problem = set_partitions(config, arguments_get(arguments, PARTITIONS));
	config_complete(config);
	return problem ? problem : config_find_conflict(config);
}

static struct config *load(const struct arguments *arguments, char **problem, bool *is_usage)
{
	const char *file = arguments_get(arguments, CONFIG);
	struct config *config = config_new();

	*problem = file ? config_read_file(config, file) : NULL;
	*is_usage = !*problem;
	if (!*problem && !(*problem = apply_flags(config, arguments)))
		return config;
	config_release(config);
	return NULL;
}

static struct config *load_again(const void *arguments, char **problem)
{
	return load(arguments, problem, &(bool){ false });
}

/* Of the state directories that the last process may have had in place of `state_dir`. */
static void finish_left_spools(const struct arguments *arguments, const char *state_dir)
{
	const char *file = arguments_get(arguments, CONFIG);
	struct config *config;
	struct stat status;
	char *problem;

	/* A pipe cannot be read again. */
	if (file && (stat(file, &status) < 0 || !S_ISREG(status.st_mode)))
		return;
	if (left_spool_is_linked(state_dir)) {
		if ((config = load_again(arguments, &problem)))
			left_spool_finish_linked(config);
		free(problem);
	}
	if (!arguments_get(arguments, OUT))
		return;
	config = config_new();
	problem = file ? config_read_file(config, file) : NULL;
	config_complete(config);
	if (problem || is_same_path(config->state_dir, state_dir))
		config_release(config);
	else
		left_spool_finish(config);
	free(problem);
}

static enum exit_status run(const struct arguments *arguments)
{
	char *problem;
	bool is_usage;
	struct config *config = load(arguments, &problem, &is_usage);

	if (problem && is_usage)
		return usage_problem(arguments, problem);
	log_problem(problem);
	for (size_t i = 0; i < arguments->option_count; i++)
		if (names_broker(arguments->options[i]) && strchr(arguments->options[i].value, '@'))
			log_warning(
				"every user of this machine can read a command line; put the broker's password in a configuration, or its \"password_file\"");
	if (!config)
		return EXIT_FAILED;
	finish_left_spools(arguments, config->state_dir);
	return daemon_run(config, load_again, arguments) ? EXIT_DONE : EXIT_FAILED;
}

const struct command run_command = {
	.name = "run",
	.summary = "Collect trace events and write rotating files",
	.details = "With no options it listens on a socket that only you can reach.\n"
		   "SIGUSR1 finishes the current files; SIGTERM and SIGINT finish them and stop;\n"
		   "SIGHUP reloads the configuration.\n",
	.example = "traced run --listen tcp:127.0.0.1:7447 --tail 'logs/*v8.log' --rotate 10s",
	.options = options,
	.run = run,
};
