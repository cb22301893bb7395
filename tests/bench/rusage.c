/* tests/bench/rusage.c: runs a command and reports what it cost.
 *
 *   rusage COMMAND [ARG...] 3>REPORT
 *
 * Writes one line of JSON to descriptor 3, passes SIGTERM and SIGINT on, and exits as the
 * command did (128 + N for signal N).
 *
 * A process's ru_maxrss survives exec, so a direct child of the harness would report at least
 * the harness's memory. A child forked from this small program starts from almost nothing. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REPORT_FD 3

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static double now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int fail(const char *what)
{
	perror(what);
	return 127;
}

int main(int argc, char **argv)
{
	if (argc < 2 || fcntl(REPORT_FD, F_SETFD, FD_CLOEXEC) < 0) {
		fputs("usage: rusage COMMAND [ARG...] 3>REPORT\n", stderr);
		return 2;
	}

	/* Blocked before the fork, so that none is missed. */
	sigset_t awaited, original;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGCHLD);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGTERM);
	sigprocmask(SIG_BLOCK, &awaited, &original);

	/* A harness that dies must not leave a daemon behind. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);

	double start_seconds = now_seconds();
	pid_t child = fork();
	if (child < 0)
		return fail("fork");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sigprocmask(SIG_SETMASK, &original, NULL);
		execvp(argv[1], argv + 1);
		_exit(fail(argv[1]));
	}

	struct rusage usage;
	int status;
	pid_t ended;
	while ((ended = wait4(child, &status, WNOHANG, &usage)) == 0) {
		int received = sigwaitinfo(&awaited, NULL);
		if (received == SIGINT || received == SIGTERM)
			kill(child, received);
	}
	if (ended < 0)
		return fail("wait4");

	dprintf(REPORT_FD, "{\"cpuSeconds\":%.6f,\"wallSeconds\":%.6f,\"peakRssBytes\":%ld}\n",
		seconds(usage.ru_utime) + seconds(usage.ru_stime), now_seconds() - start_seconds,
		usage.ru_maxrss * 1024);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
