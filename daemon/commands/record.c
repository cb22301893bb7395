#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cli/options.h"
#include "daemon/query/loader.h"
#include "daemon/query/targets.h"
#include "daemon/record/private_daemon.h"
#include "daemon/record/supervisor.h"
#include "lib/scan/finished_files.h"

/* As in a shell. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

enum {
	OUTPUT,
	TO,
	FILTER,
	TREE,
	CONFIG
};

static const struct option_spec options[] = {
	[OUTPUT] = OUTPUT_OPTION,
	[TO] = FORMAT_OPTION("to"),
	[FILTER] = FILTER_OPTION,
	[TREE] = TREE_OPTION,
	[CONFIG] = { 'c', "config", "FILE", "apply the rules of this configuration file" },
	{ 0 },
};

struct recorder {
	const struct arguments *arguments;
	struct targets targets;
	struct filtering filtering;
	struct loader loader;
	struct workspace workspace;
	struct launch launch;
	struct supervisor supervisor;
};

static int read_arguments(struct recorder *recorder, struct error *error)
{
	const struct arguments *arguments = recorder->arguments;

	if (!arguments->operand_count)
		return error_set(error, -EINVAL, "name a command to run, such as -- node app.js");
	return options_read_targets(arguments, OUTPUT, TO, &recorder->targets, error);
}

static bool has_segments(const struct workspace *workspace)
{
	struct finished_files files;
	bool any = finished_files_list(workspace->segments, &files) < 0 || files.count;

	finished_files_free(&files);
	return any;
}

static int write_targets(struct recorder *recorder, struct error *error)
{
	struct loader *loader = &recorder->loader;
	bool has_events = has_segments(&recorder->workspace);

	if (!has_events)
		log_warning(
			"the command ran no Node script, and sent no valid event to $TRACED_SOCKET");
	loader->catalog.redactor = recorder->filtering.redactor;

	int err = loader_load(loader, &recorder->workspace.segments, has_events, error);

	if (!err)
		err = targets_write(&recorder->targets, loader, &recorder->filtering, NULL, error);
	loader_log_reasons(loader);
	return err;
}

static int run_traced(struct recorder *recorder, struct error *error)
{
	const struct arguments *arguments = recorder->arguments;
	const struct outcome *outcome = &recorder->supervisor.outcome;
	int err = launch_prepare(&recorder->launch, &recorder->workspace, arguments->operands,
				 arguments->operand_count, error);

	if (!err)
		err = supervisor_run(&recorder->supervisor, &recorder->launch, &recorder->workspace,
				     error);
	if (!err && outcome->start_error)
		err = error_set(error, -outcome->start_error, "cannot run %s: %s",
				arguments->operands[0], strerror(outcome->start_error));
	return err;
}

/* If the collector fails, what it did collect is still written. */
static enum exit_status record_in_workspace(struct recorder *recorder)
{
	struct error error, collector_error;
	pid_t collector = private_daemon_start(&recorder->workspace, &error);

	if (collector < 0)
		return command_failed(&error);

	int err = run_traced(recorder, &error);
	enum exit_status status = private_daemon_stop(collector, &collector_error)
					  ? command_failed(&collector_error)
					  : EXIT_DONE;

	if (err)
		return command_failed(&error);
	if (recorder->supervisor.outcome.has_survivors)
		log_warning("the command left processes running, which are recorded no further");
	/* Writing can take a while, so it can be interrupted. The supervisor then tidies up. */
	supervisor_release_signals(&recorder->supervisor);
	return write_targets(recorder, &error) ? command_failed(&error) : status;
}

static enum exit_status record_command_line(struct recorder *recorder)
{
	struct error error;

	if (targets_prepare(&recorder->targets, &error))
		return command_failed(&error);
	for (size_t i = 0; i < recorder->targets.count; i++)
		recorder->launch.yields_stdout |= !strcmp(recorder->targets.names[i], "-");
	supervisor_hold_signals(&recorder->supervisor);
	if (workspace_create(&recorder->workspace, recorder->loader.scratch_dir, &error))
		return command_failed(&error);

	enum exit_status status = record_in_workspace(recorder);

	supervisor_dismiss(&recorder->supervisor, &recorder->workspace);
	return status;
}

/* A shell stops its script only for a child that really died of Ctrl-C. */
static void die_of(int number)
{
	sigset_t none;

	/* The core worth having is the command's. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	signal(number, SIG_DFL);
	raise(number);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Returns if the command succeeded, or was never tried. */
static void end_as_command_did(struct outcome outcome)
{
	if (outcome.start_error)
		exit(outcome.start_error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
	if (WIFSIGNALED(outcome.wait_status)) {
		die_of(WTERMSIG(outcome.wait_status));
		/* A container's first process cannot signal itself. */
		exit(STATUS_SIGNALLED + WTERMSIG(outcome.wait_status));
	}
	if (outcome.wait_status)
		exit(WEXITSTATUS(outcome.wait_status));
}

static enum exit_status record(const struct arguments *arguments)
{
	struct recorder recorder = { .arguments = arguments };
	enum exit_status status = options_read_rules(arguments, arguments_get(arguments, CONFIG),
						     NULL, &recorder.filtering);
	struct error error;

	loader_init(&recorder.loader);
	if (!status && read_arguments(&recorder, &error))
		status = usage_failed(arguments, &error);
	if (!status)
		status = record_command_line(&recorder);
	launch_free(&recorder.launch);
	workspace_free(&recorder.workspace);
	filtering_free(&recorder.filtering);
	targets_free(&recorder.targets);
	loader_free(&recorder.loader);
	end_as_command_did(recorder.supervisor.outcome);
	return status;
}

const struct command record_command = {
	.name = "record",
	.operands = "-o FILE -- COMMAND...",
	.summary = "Run a command and record it in a trace file",
	.details = "Each Node process and worker that the command starts is profiled. Any program\n"
		   "can also send events to the socket in $TRACED_SOCKET. The command gets your\n"
		   "signals and standard streams, and its exit status becomes that of record.\n"
		   "The output formats are those of convert. With -o -, the command's own output\n"
		   "goes to standard error.\n",
	.example = "traced record -o test.pftrace -- npm test",
	.options = options,
	.run = record,
};
