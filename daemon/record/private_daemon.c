#include "daemon/record/private_daemon.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "daemon/base/log.h"
#include "daemon/core/daemon.h"
#include "daemon/outputs/file_names.h"
#include "daemon/record/helper.h"
#include "lib/base/alloc.h"

#define START_POLL_US 1000

static struct config *configure(const void *context, char **problem)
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
	*problem = address_of_path(workspace->socket, &config_add_listen(config)->address);
	config_complete(config);
	if (!*problem)
		return config;
	config_release(config);
	return NULL;
}

/* The daemon's running commentary is left out, and its complaints wait for the command's end. */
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

static bool collect(const struct workspace *workspace, pid_t recorder)
{
	char *problem;
	sigset_t blocked;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != recorder)
		return false;
	/* Out of the terminal's reach: it must outlast a command that Ctrl-C ends. */
	setsid();
	helper_detach("trace-collector", STDERR_FILENO);
	/* These speak of the command, if it is a service. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("LISTEN_FDS");
	sigemptyset(&blocked);
	sigprocmask(SIG_SETMASK, &blocked, NULL);

	struct config *config = configure(workspace, &problem);

	log_problem(problem);

	bool complete = config && daemon_run(config, configure, workspace);

	repeat_warnings();
	return complete;
}

pid_t private_daemon_start(const struct workspace *workspace)
{
	pid_t recorder = getpid(), pid = fork();

	if (pid == 0)
		_exit(!collect(workspace, recorder));
	if (pid < 0) {
		log_error("cannot start the collector: %s", strerror(errno));
		return -1;
	}
	/* The control socket is the last that it opens. */
	while (access(workspace->control, F_OK) < 0) {
		if (waitpid(pid, NULL, WNOHANG)) {
			log_error("cannot start the collector");
			return -1;
		}
		usleep(START_POLL_US);
	}
	return pid;
}

bool private_daemon_stop(pid_t pid)
{
	int status = 0;

	kill(pid, SIGTERM);
	waitpid(pid, &status, 0);
	if (status)
		log_error("the collector failed, so the recording is incomplete");
	return !status;
}
