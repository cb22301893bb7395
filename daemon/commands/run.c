#include <errno.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/config/rules.h"
#include "daemon/core/daemon.h"
#include "daemon/core/left_spool.h"
#include "daemon/outputs/nats/nats_output.h"
#include "daemon/outputs/otlp/otlp_output.h"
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
	KEEP_TRACE,
	ROTATE,
	KEEP,
	CONTROL,
	FORWARD,
	HOST,
	PARTITIONS
};

static const struct option_spec options[] = {
	[CONFIG] = { 'c', "config", "FILE", "a configuration file; other options override it" },
	[LISTEN] = { 0, "listen", "ADDR", "an address to receive events on (repeatable)" },
	[ALLOW] = { 0, "allow", "RANGE", "the addresses that may connect, such as 10.0.0.0/8" },
	[TAIL] = { 0, "tail", "GLOB", "v8.log or NDJSON files to tail; quote the pattern" },
	[OUT] = { 0, "out", "DIR", "the directory to write to (default: ./traces)" },
	[FORMAT] = { 0, "format", "LIST", "formats to write (default: perfetto,speedscope)" },
	[FILTER] = FILTER_OPTION,
	[KEEP_TRACE] = KEEP_TRACE_OPTION,
	[ROTATE] = { 0, "rotate", "WHEN", "start new files after a time or size (default: 60s)" },
	[KEEP] = { 0, "keep", "LIMIT", "delete old files past 5GB, 10% or 7d (default: never)" },
	[CONTROL] = { 0, "control", "PATH", "the control socket, which the other commands use" },
	[FORWARD] = { 0, "forward", "URL", "send to an OTLP back end (http[s]://) or to nats://" },
	[HOST] = { 0, "host", "NAME", "this host's name in a fleet (default: the hostname)" },
	[PARTITIONS] = { 0, "partitions", "LIST", "which of a fleet's partitions 0-15 to collect" },
	{ 0 },
};

static int set_rotation(struct config *config, const char *text, struct error *error)
{
	struct size_or_duration value = parse_size_or_duration(str_of(text));

	config->has_rotate_every |= value.ns >= NS_PER_MS;
	if (value.ns >= NS_PER_MS)
		config->rotate_every_ns = value.ns;
	else if (value.bytes)
		config->rotate_bytes = value.bytes;
	else
		return error_set(
			error, -EINVAL,
			"--rotate takes a duration such as 30s or 5m, or a size such as 16MiB, not \"%s\"",
			text);
	return 0;
}

static int add_listen(struct config *config, const struct arguments *arguments, const char *text,
		      struct error *error)
{
	struct listen_config *listen = config_add_listen(config);
	int err = listen_parse(text, listen, error);

	for (size_t i = 0;
	     i < arguments->option_count && !err && !address_is_unix(&listen->address); i++)
		if (arguments->options[i].index == ALLOW)
			err = allow_list_add(&listen->allow, arguments->options[i].value, error);
	if (!err && !address_is_local(&listen->address) && !listen->allow.count)
		return error_set(
			error, -EINVAL,
			"other hosts can reach %s, so say which may send, as in --allow 10.0.0.0/8",
			text);
	return err;
}

static int set_collect(struct config *config, const char *text, struct error *error)
{
	config->listens_nowhere = true;
	return config->collect ? error_set(error, -EINVAL, BROKER_ONLY_ONE)
			       : broker_parse(text, &config->collect, error);
}

static int set_forward(struct config *config, const char *text, struct error *error)
{
	if (is_endpoint_url(text))
		return otlp_output_set_url(config, text, error);

	struct broker *broker;
	int err = forward_check_scheme(text, error);

	if (!err)
		err = broker_parse(text, &broker, error);

	if (!err)
		nats_output_set_broker(config, broker);
	return err;
}

static int set_partitions(struct config *config, const char *text, struct error *error)
{
	if (!config->collect)
		return error_set(error, -EINVAL, "--partitions needs --listen nats://HOST:PORT");
	config->collect->partitions = 0;
	return broker_parse_partitions(text, &config->collect->partitions, error);
}

static int apply(struct config *config, const struct arguments *arguments,
		 struct given_option option, struct error *error)
{
	if (!*option.value)
		return error_set(error, -EINVAL, "--%s needs a value", options[option.index].name);
	switch (option.index) {
	case LISTEN:
		return is_broker_url(option.value)
			       ? set_collect(config, option.value, error)
			       : add_listen(config, arguments, option.value, error);
	case ALLOW:
		return arguments_get(arguments, LISTEN)
			       ? 0
			       : error_set(error, -EINVAL,
					   "--allow needs --listen with a tcp: or otlp: address");
	case TAIL:
		config_add_tail(config, option.value);
		return 0;
	case OUT:
		free(config_first_directory(config)->dir);
		config_first_directory(config)->dir = must_strdup(option.value);
		return 0;
	case FORMAT:
		return config_add_formats(config_first_directory(config), option.value, error);
	case FILTER:
		return config_add_filter(&config->rules, RULE_KEEP, option.value, error);
	case KEEP_TRACE:
		return config_add_filter(&config->rules, RULE_KEEP_TRACE, option.value, error);
	case ROTATE:
		return set_rotation(config, option.value, error);
	case KEEP:
		return config_add_keep(config_first_directory(config), option.value, error);
	case CONTROL:
		free(config->control_path);
		config->control_path = must_strdup(option.value);
		config->control_mode = 0600;
		return 0;
	case FORWARD:
		return set_forward(config, option.value, error);
	case HOST:
		return config_set_host_name(config, option.value, error);
	default:
		return 0;
	}
}

static bool names_broker(struct given_option option)
{
	return (option.index == FORWARD || option.index == LISTEN) && is_broker_url(option.value) &&
	       !is_endpoint_url(option.value);
}

static bool names_endpoint(struct given_option option)
{
	return option.index == FORWARD && is_endpoint_url(option.value);
}

/* A second one would replace the first, where the user expects both to get the spans. */
static int check_endpoints(const struct arguments *arguments, struct error *error)
{
	size_t count = 0;

	for (size_t i = 0; i < arguments->option_count; i++)
		count += names_endpoint(arguments->options[i]);
	if (count > 1)
		return error_set(
			error, -EINVAL,
			"--forward takes one OTLP back end; list several under \"outputs\" in a configuration");
	return 0;
}

/* A flag replaces a broker whole, so that no host gets the credentials meant for another. That must
 * not turn off the file's TLS unnoticed. */
static int check_brokers(const struct config *config, const struct arguments *arguments,
			 struct error *error)
{
	for (size_t i = 0; i < arguments->option_count; i++) {
		struct given_option option = arguments->options[i];
		const struct broker *replaced =
			option.index == FORWARD ? nats_output_broker(config) : config->collect;

		if (names_broker(option) && replaced && broker_uses_tls(replaced))
			return error_set(
				error, -EINVAL,
				"--%s would drop the TLS settings of %s; change the address in the configuration instead",
				options[option.index].name, replaced->shown);
	}
	return 0;
}

static int apply_flags(struct config *config, const struct arguments *arguments,
		       struct error *error)
{
	int err = check_brokers(config, arguments, error);

	if (!err)
		err = check_endpoints(arguments, error);
	if (arguments_get(arguments, LISTEN))
		config_clear_listens(config);
	if (arguments_get(arguments, TAIL))
		config_clear_tails(config);
	if (arguments_get(arguments, FORMAT))
		config_first_directory(config)->format_count = 0;
	if (arguments_get(arguments, KEEP))
		config_first_directory(config)->keep = (struct retention){ 0 };
	for (size_t i = 0; i < arguments->option_count && !err; i++)
		err = apply(config, arguments, arguments->options[i], error);
	if (!err && arguments_get(arguments, PARTITIONS))
		err = set_partitions(config, arguments_get(arguments, PARTITIONS), error);
	config_complete(config);
	return err ? err : config_find_conflict(config, error);
}

/* `is_usage` tells whether a failure is in the flags, and not in the file. */
static int load(const struct arguments *arguments, struct config **result, bool *is_usage,
		struct error *error)
{
	const char *file = arguments_get(arguments, CONFIG);
	struct config *config = config_new();
	int err = file ? config_read_file(config, file, error) : 0;

	*is_usage = !err;
	if (!err)
		err = apply_flags(config, arguments, error);
	if (err)
		config_release(config);
	else
		*result = config;
	return err;
}

static int load_again(const void *arguments, struct config **config, struct error *error)
{
	return load(arguments, config, &(bool){ false }, error);
}

/* Of the state directories that the last process may have had in place of `state_dir`. */
static void finish_left_spools(const struct arguments *arguments, const char *state_dir)
{
	const char *file = arguments_get(arguments, CONFIG);
	struct config *config;
	struct stat status;
	struct error ignored;

	/* A pipe cannot be read again. */
	if (file && (stat(file, &status) < 0 || !S_ISREG(status.st_mode)))
		return;
	if (left_spool_is_linked(state_dir) && load_again(arguments, &config, &ignored) == 0)
		left_spool_finish_linked(config);
	if (!arguments_get(arguments, OUT))
		return;
	config = config_new();

	int err = file ? config_read_file(config, file, &ignored) : 0;

	config_complete(config);
	if (err || is_same_path(config->state_dir, state_dir))
		config_release(config);
	else
		left_spool_finish(config);
}

static void warn_of_password(struct given_option option)
{
	if ((names_broker(option) || names_endpoint(option)) && strchr(option.value, '@'))
		log_warning(
			"every user of this machine can read a command line; put the %s",
			names_broker(option)
				? "broker's password in a configuration, or its \"password_file\""
				: "back end's password in a configuration, or its \"headers_file\"");
}

/* Overwrites the user, password and query of a back end's address where `ps` shows them. The option
 * gets a copy, which reloads need for as long as the process runs. */
static void hide_secrets(struct given_option *option)
{
	static char *copy;
	char *shown = (char *)option->value;

	if (!names_endpoint(*option))
		return;
	option->value = copy = must_strdup(shown);

	char *user = strstr(shown, "//") + 2, *at = strrchr(user, '@'), *query = strchr(user, '?');

	if (at)
		memset(user, '*', (size_t)(at - user));
	if (query)
		memset(query + 1, '*', strlen(query + 1));
}

static enum exit_status run(const struct arguments *arguments)
{
	struct config *config;
	struct error error;
	bool is_usage;
	int err = load(arguments, &config, &is_usage, &error);

	if (err && is_usage)
		return usage_failed(arguments, &error);
	if (err)
		log_error_of(&error);
	for (size_t i = 0; i < arguments->option_count; i++)
		warn_of_password(arguments->options[i]);
	if (err)
		return EXIT_FAILED;
	for (size_t i = 0; i < arguments->option_count; i++)
		hide_secrets(&arguments->options[i]);
	finish_left_spools(arguments, config->state_dir);
	return daemon_run(config, load_again, arguments) == EXIT_SUCCESS ? EXIT_DONE : EXIT_FAILED;
}

const struct command run_command = {
	.name = "run",
	.summary = "Run the daemon: receive events and write them to trace files",
	.details =
		"With no options, the daemon listens on a socket that only you can reach, and\n"
		"writes new files to ./traces every minute. With --forward, it writes files only\n"
		"if --out or the configuration names a directory.\n"
		"ADDR is otlp:HOST:PORT for OpenTelemetry, unix:PATH or tcp:HOST:PORT for JSON\n"
		"events, or nats://HOST:PORT to collect from a fleet.\n"
		"SIGUSR1 writes the files now. SIGHUP reloads the configuration. SIGTERM and\n"
		"SIGINT write the files and stop the daemon.\n",
	.operand_hint = "give a configuration file with -c, and put a --tail pattern in quotes",
	.example = "traced run --listen otlp:127.0.0.1:4318 --out traces --keep 5GB",
	.options = options,
	.run = run,
};
