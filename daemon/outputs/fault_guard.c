/* The count is the length of a file, which a signal handler can safely add to. */
#include "daemon/outputs/fault_guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* The handler has its own stack, so that it also runs after a stack overflow. */
#define HANDLER_STACK_BYTES (64 * KiB)

static const int fault_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };
static struct sigaction previous[COUNT_OF(fault_signals)];

static _Thread_local struct {
	char *count_path; /* NULL unless this thread is guarded */
	stack_t stack, previous_stack;
} guard;

/* A signal that another process sends reaches any thread. It counts for the newest guard. */
static char *_Atomic newest_count_path;

/* The watchdog's SIGABRT, and a fault of a thread that is not guarded, are not blamed on a
 * segment. */
static const char *path_to_blame(int number, const siginfo_t *info)
{
	bool was_sent = info->si_code <= 0 && info->si_pid != getpid();

	if (!was_sent)
		return guard.count_path;
	return number == SIGABRT ? NULL : newest_count_path;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	const char *path = path_to_blame(number, info);
	int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;

	(void)context;
	if (fd >= 0 && write(fd, "!", 1) == 1)
		close(fd);
	for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
		sigaction(fault_signals[i], &previous[i], NULL);
	raise(number);
}

static void install_handlers(void)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
		sigaction(fault_signals[i], &action, &previous[i]);
}

unsigned fault_guard_begin(const char *state_dir, uint64_t segment)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct stat status;

	pthread_once(&once, install_handlers);
	guard.stack = (stack_t){ .ss_sp = must_realloc(NULL, HANDLER_STACK_BYTES),
				 .ss_size = HANDLER_STACK_BYTES };
	sigaltstack(&guard.stack, &guard.previous_stack);
	newest_count_path = guard.count_path = store_path(state_dir, segment, "faults");
	return stat(guard.count_path, &status) == 0 ? (unsigned)status.st_size : 0;
}

void fault_guard_end(void)
{
	char *path = guard.count_path;

	guard.count_path = NULL;
	atomic_compare_exchange_strong(&newest_count_path, &(char *){ path }, NULL);
	sigaltstack(&guard.previous_stack, NULL);
	unlink(path);
	free(path);
	free(guard.stack.ss_sp);
}
