/* The count is the length of a file, which a signal handler can safely add to. */
#include "daemon/outputs/fault_guard.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/alloc.h"
#include "lib/spool/store.h"

static const int fault_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT };

static char *_Atomic count_path;
static _Thread_local bool is_guarded;
static struct sigaction previous[COUNT_OF(fault_signals)];
static stack_t previous_stack;

static void restore_handlers(void)
{
	for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
		sigaction(fault_signals[i], &previous[i], NULL);
}

/* The watchdog's SIGABRT, and a fault of the loop thread's own, say nothing of the segment. */
static void on_fault(int number, siginfo_t *info, void *context)
{
	bool was_sent = info->si_code <= 0;
	const char *path = count_path;
	int fd = path && (number == SIGABRT ? is_guarded && info->si_pid == getpid()
					    : is_guarded || was_sent)
			 ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)
			 : -1;

	(void)context;
	if (fd >= 0 && write(fd, "!", 1) == 1)
		close(fd);
	restore_handlers();
	raise(number);
}

unsigned fault_guard_begin(const char *state_dir, uint64_t segment)
{
	/* For the fault that is an overflow of the ordinary stack. */
	static char stack[64 * KiB];
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	struct stat status;

	count_path = store_path(state_dir, segment, "faults");
	is_guarded = true;
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, &previous_stack);
	for (size_t i = 0; i < COUNT_OF(fault_signals); i++)
		sigaction(fault_signals[i], &action, &previous[i]);
	return stat(count_path, &status) == 0 ? (unsigned)status.st_size : 0;
}

void fault_guard_end(void)
{
	char *path = atomic_exchange(&count_path, NULL);

	restore_handlers();
	sigaltstack(&previous_stack, NULL);
	is_guarded = false;
	unlink(path);
	free(path);
}
