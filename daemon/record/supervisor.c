#include "daemon/record/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/record/helper.h"

/* For descendants that end just after the command, as a shell's do on Ctrl-C. */
#define LINGER_MS 1000
#define LINGER_STEP_MS 5

/* Job control must stop and continue the recorder itself, for its shell to notice. */
static sigset_t passed_signals(void)
{
	static const int own[] = { SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT };
	sigset_t set;

	sigfillset(&set);
	for (size_t i = 0; i < COUNT_OF(own); i++)
		sigdelset(&set, own[i]);
	return set;
}

static sigset_t only(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

static bool take_pending(sigset_t set)
{
	return sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0;
}

void supervisor_hold_signals(struct supervisor *supervisor)
{
	sigset_t set = passed_signals();

	/* If it were ignored, as it may be by inheritance, exit statuses would be discarded. */
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &set, &supervisor->user_mask);
}

void supervisor_release_signals(const struct supervisor *supervisor)
{
	while (take_pending(passed_signals()))
		continue;
	sigprocmask(SIG_SETMASK, &supervisor->user_mask, NULL);
}

/* Waits until a signal comes, or `channel` is readable, which gives false. */
static bool await_signal(int signals, int channel, struct signalfd_siginfo *info)
{
	struct pollfd fds[] = { { .fd = signals, .events = POLLIN },
				{ .fd = channel, .events = POLLIN } };

	while (poll(fds, COUNT_OF(fds), -1) < 0)
		continue;
	return fds[0].revents && read(signals, info, sizeof(*info)) > 0;
}

/* Linux signals a group's newest process first, so ours is pending before the recorder has its own.
 * Two in quick succession merge into one, so a signal from the keyboard is also recognised by its
 * code. */
static void pass_on(pid_t command, const struct signalfd_siginfo *info)
{
	int number = (int)info->ssi_signo;
	bool is_key = info->ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
	bool reached_group = take_pending(only(number)) || is_key;

	if (!reached_group || getpgid(command) != getpgrp())
		kill(command, number);
}

/* Returns the command's wait status. */
static int attend(pid_t command)
{
	sigset_t children = only(SIGCHLD);
	int signals = signalfd(-1, &children, 0), channel = HELPER_FD, status;
	struct signalfd_siginfo info;

	for (;;) {
		for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
			if (ended == command)
				return status;
		if (await_signal(signals, channel, &info))
			continue;
		if (read(channel, &info, sizeof(info)) > 0) {
			pass_on(command, &info);
		} else {
			/* The recorder got SIGKILL, which it cannot pass on. */
			kill(command, SIGKILL);
			channel = -1;
		}
	}
}

static bool descendants_end_soon(void)
{
	for (int waited_ms = 0; waited_ms < LINGER_MS; waited_ms += LINGER_STEP_MS) {
		pid_t ended;

		while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
			continue;
		if (ended < 0)
			return true;
		poll(NULL, 0, LINGER_STEP_MS);
	}
	return false;
}

static void keep(const struct supervisor *supervisor, int channel, const struct launch *launch,
		 const struct workspace *workspace)
{
	struct outcome outcome = { 0 };
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	/* A signal that came before the command existed must still be passed on. */
	while (take_pending(all))
		continue;

	pid_t command = launch_start(launch, &supervisor->user_mask);

	helper_detach("trace-keeper", channel);
	if (command < 0)
		outcome.start_error = -command;
	else
		outcome.wait_status = attend(command);
	outcome.has_survivors = !descendants_end_soon();
	send(HELPER_FD, &outcome, sizeof(outcome), MSG_NOSIGNAL);
	while (read(HELPER_FD, &(char){ 0 }, 1) > 0)
		continue;
	while (wait(NULL) > 0)
		continue;
	workspace_remove(workspace);
}

int supervisor_run(struct supervisor *supervisor, const struct launch *launch,
		   const struct workspace *workspace, struct error *error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ||
	    (supervisor->pid = fork()) < 0)
		return error_set(error, -errno, "cannot start a process: %s", strerror(errno));
	if (supervisor->pid == 0) {
		close(ends[0]);
		keep(supervisor, ends[1], launch, workspace);
		_exit(0);
	}
	close(ends[1]);
	supervisor->channel = ends[0];

	sigset_t passed = passed_signals();
	int signals = signalfd(-1, &passed, SFD_CLOEXEC);

	for (struct signalfd_siginfo info; await_signal(signals, supervisor->channel, &info);)
		send(supervisor->channel, &info, sizeof(info), MSG_NOSIGNAL);
	close(signals);
	if (read(supervisor->channel, &supervisor->outcome, sizeof(supervisor->outcome)) > 0)
		return 0;
	return error_set(error, -ECHILD, "the process that watched the command was killed");
}

void supervisor_dismiss(struct supervisor *supervisor, const struct workspace *workspace)
{
	if (supervisor->outcome.has_survivors)
		workspace_remove_segments(workspace);
	else
		workspace_remove(workspace);
	if (supervisor->pid <= 0)
		return;
	close(supervisor->channel);
	if (!supervisor->outcome.has_survivors)
		waitpid(supervisor->pid, NULL, 0);
}
