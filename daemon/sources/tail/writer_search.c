/* Where we may look at a process's descriptors, they settle it. Otherwise it is the process of the
 * right user and pid that started last before the log was made, unless another came close. */
#include "daemon/sources/tail/writer_search.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/read/v8/log_name.h"

/* From the start of a program to its log, with time for a script that runs it. */
#define MAX_START_TO_LOG_NS (5 * NS_PER_MINUTE)
/* Lower ones are the kernel's here, and anybody's in a container. */
#define FIRST_ORDINARY_PID 300
#define TOO_CLOSE_SECONDS 2
/* Both clocks are coarse. */
#define CLOCK_SLACK_NS (30 * NS_PER_MS)

struct search {
	const char *path;
	struct stat log;
	int64_t born_since_boot_ns;
	pid_t named_pid;
	struct log_writer best;
	uint64_t runner_up_ticks;
	bool is_possible; /* some process could not be ruled out */

	char descriptors[32]; /* the directory of the process being looked at */
	bool writes_log;
};

/* The text after the last `label` in /proc/PID/NAME, or NULL. */
static const char *read_proc(pid_t pid, const char *name, const char *label, struct buffer *content)
{
	const char *found = NULL;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	if (file_load(path, 64 * KiB, content) == 0)
		for (const char *at = content->data; (at = strstr(at, label)); at++)
			found = at + strlen(label);
	return found;
}

/* 0 for a process that is gone, or is only waiting to be reaped. */
static uint64_t start_ticks_of(pid_t pid)
{
	struct buffer content = { 0 };
	const char *field = read_proc(pid, "stat", ") ", &content);

	if (field && *field == 'Z')
		field = NULL;
	for (int number = 3; field && number < 22; number++)
		field = strchr(field + 1, ' ');

	uint64_t ticks = field ? 1 + strtoull(field, NULL, 10) : 0;

	buffer_free(&content);
	return ticks;
}

/* The line lists its pid in each namespace, the innermost last. */
static pid_t own_pid_of(pid_t pid)
{
	struct buffer content = { 0 };
	char *at = (char *)read_proc(pid, "status", "\nNSpid:", &content);

	while (at && *at == '\t')
		pid = (pid_t)strtol(at, &at, 10);
	buffer_free(&content);
	return pid;
}

static void see_descriptor(void *context, const char *name)
{
	struct search *search = context;
	struct stat target, link;
	char path[64];

	snprintf(path, sizeof(path), "%s/%.16s", search->descriptors, name);
	/* The link's own mode shows how the file was opened. */
	if (!search->writes_log && lstat(path, &link) == 0 && link.st_mode & S_IWUSR &&
	    fstatat(AT_FDCWD, path, &target, AT_NO_AUTOMOUNT) == 0)
		search->writes_log =
			target.st_dev == search->log.st_dev && target.st_ino == search->log.st_ino;
}

/* Services in containers often have one user and one pid, but seldom one name for their logs. */
static bool asks_for_another_log(const struct search *search, pid_t pid)
{
	static const char option[] = "--logfile=";
	struct buffer words = { 0 };

	read_proc(pid, "cmdline", option, &words);

	const char *value = memmem(buffer_str(&words).data, words.len, option, strlen(option));
	bool is_another = value && !strchr(value, '%') &&
			  !str_ends_with(str_of(search->path), basename(value + strlen(option)));

	buffer_free(&words);
	return is_another;
}

static void see_process(void *context, const char *name)
{
	struct search *search = context;
	struct log_writer process = { .pid = (pid_t)strtol(name, NULL, 10) };
	struct stat status;

	snprintf(search->descriptors, sizeof(search->descriptors), "/proc/%d", process.pid);
	if (search->best.certain || stat(search->descriptors, &status) < 0)
		return;
	/* A program may change its user after it has made its log; a pid that is not reused soon
	 * tells. */
	if (status.st_uid != search->log.st_uid &&
	    (process.pid != search->named_pid || process.pid < FIRST_ORDINARY_PID))
		return;
	process.own_pid = own_pid_of(process.pid);
	if (search->named_pid && process.own_pid != search->named_pid)
		return;
	snprintf(search->descriptors, sizeof(search->descriptors), "/proc/%d/fd", process.pid);

	bool may_look = file_list(search->descriptors, "[0-9]*", see_descriptor, search) == 0;

	search->is_possible |= !may_look || search->writes_log;
	if (may_look ? !search->writes_log
		     : !search->named_pid || asks_for_another_log(search, process.pid))
		return;
	process.start_ticks = start_ticks_of(process.pid);

	int64_t lead_ns = search->born_since_boot_ns -
			  (int64_t)process.start_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));

	process.certain = may_look;
	if (process.pid == search->best.pid ||
	    (!may_look && (lead_ns < -CLOCK_SLACK_NS || lead_ns > MAX_START_TO_LOG_NS)))
		return;
	search->runner_up_ticks =
		MAX(search->runner_up_ticks, MIN(process.start_ticks, search->best.start_ticks));
	if (may_look || process.start_ticks > search->best.start_ticks)
		search->best = process;
}

static struct search search_for(int fd, const char *path)
{
	struct search search = { .path = path,
				 .named_pid = (pid_t)v8_log_name(path).pid,
				 .born_since_boot_ns = file_birth_ns(fd) -
						       clock_ns(CLOCK_REALTIME) +
						       clock_ns(CLOCK_BOOTTIME) };
	char own_view[16];

	search.is_possible = fstat(fd, &search.log) < 0;
	/* Outside a container that is the answer, and spares looking at every process. */
	snprintf(own_view, sizeof(own_view), "%d", search.named_pid);
	see_process(&search, own_view);
	if (!search.best.certain)
		file_list("/proc", "[0-9]*", see_process, &search);
	return search;
}

bool log_may_have_writer(int fd, const char *path)
{
	return search_for(fd, path).is_possible;
}

struct log_writer log_writer_find(int fd, const char *path)
{
	struct search search = search_for(fd, path);

	/* No join is better than a wrong one. */
	if (!search.best.certain && search.runner_up_ticks &&
	    search.best.start_ticks - search.runner_up_ticks <
		    TOO_CLOSE_SECONDS * (uint64_t)sysconf(_SC_CLK_TCK))
		return (struct log_writer){ 0 };
	return search.best;
}

bool log_writer_is_alive(struct log_writer writer)
{
	return writer.pid && start_ticks_of(writer.pid) == writer.start_ticks;
}
