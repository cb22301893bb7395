#include "daemon/record/private_daemon.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "daemon/base/log.h"
#include "daemon/core/daemon.h"
#include "daemon/record/helper.h"
#include "lib/base/alloc.h"
#include "lib/scan/finished_files.h"

#define START_POLL_US 1000

static int configure(const void *context, struct config **result, struct error *error)
{
	const struct workspace *workspace = context;
	struct config *config = config_new();
	struct output_config *output = config_add_output(config);
	char *logs = must_format("%s/*v8.log", workspace->logs);

	config_add_tail(config, logs)->owned = true;
	free(logs);
	output->dir = must_strdup(workspace->segments);
	config->control_path = must_strdup(workspace->control);
	config->control_mode = 0600;
	output->formats[output->format_count++] = joinable_format();
	config_complete(config);

	int err = address_of_path(workspace->socket, &config_add_listen(config)->address, error);

	if (err)
		config_release(config);
	else
		*result = config;
	return err;
}

/* The daemon's log is not shown, except that its last warnings are repeated at the end. */
static void repeat_warnings(void)
{
	struct logged warnings[LOG_REMEMBERED];

	for (unsigned age = 0; age < LOG_REMEMBERED; age++)
		warnings[age] = log_recent(age);
	dup2(HELPER_FD, STDERR_FILENO);
	for (unsigned age = LOG_REMEMBERED; age--;)
		if (warnings[age].time)
			log_warning("%s", warnings[age].text);
}

/* Returns the exit status. */
static int collect(const struct workspace *workspace, pid_t recorder)
{
	struct config *config;
	struct error error;
	sigset_t blocked;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != recorder)
		return EXIT_FAILURE;
	/* In a session of its own, so that it outlasts a command that Ctrl-C ends. */
	setsid();
	helper_detach("trace-collector", STDERR_FILENO);
	/* These are meant for the command, if that is a service. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("LISTEN_FDS");
	sigemptyset(&blocked);
	sigprocmask(SIG_SETMASK, &blocked, NULL);

	int err = configure(workspace, &config, &error);

	if (err)
		log_error_of(&error);

	int status = err ? EXIT_FAILURE : daemon_run(config, configure, workspace);

	repeat_warnings();
	return status;
}

pid_t private_daemon_start(const struct workspace *workspace, struct error *error)
{
	pid_t recorder = getpid(), pid = fork();

	if (pid == 0)
		_exit(collect(workspace, recorder));
	if (pid < 0)
		return error_set(error, -errno, "cannot start the collector: %s", strerror(errno));
	/* The control socket is the last that it opens. */
	while (access(workspace->control, F_OK) < 0) {
		if (waitpid(pid, NULL, WNOHANG))
			return error_set(error, -ECHILD, "cannot start the collector");
		usleep(START_POLL_US);
	}
	return pid;
}

int private_daemon_stop(pid_t pid, struct error *error)
{
	int status = 0;

	kill(pid, SIGTERM);
	waitpid(pid, &status, 0);
	if (status)
		return error_set(error, -EIO,
				 "the collector failed, so the recording is incomplete");
	return 0;
}
