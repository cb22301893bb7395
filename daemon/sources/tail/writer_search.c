/* If we may read a process's descriptors, they show whether it writes the log. Otherwise the writer
 * is taken to be the process with the right user and pid that started last before the log was made,
 * unless another started at nearly the same time. */
#include "daemon/sources/tail/writer_search.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "daemon/base/clock.h"
#include "daemon/sources/process.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/base/map.h"
#include "lib/read/v8/log_name.h"

/* From the start of a program to its log, with time for a script that runs it. */
#define MAX_START_TO_LOG_NS (5 * NS_PER_MINUTE)
/* Lower pids are kernel threads on the host, and are common in containers. */
#define FIRST_ORDINARY_PID 300
#define TOO_CLOSE_SECONDS 2
/* Both clocks are coarse. */
#define CLOCK_SLACK_NS (30 * NS_PER_MS)
/* A scan of all processes is cached for this many times as long as it took, within these bounds. */
#define SCAN_CACHE_FACTOR 10
#define SCAN_CACHE_MIN_NS NS_PER_SECOND
#define SCAN_CACHE_MAX_NS (10 * NS_PER_SECOND)

/* The results of the latest scans of /proc, so that many logs without a writer cost one scan. A
 * scan covers the processes of one user. It records their pids, or their open files if the name of
 * the log has no pid. */
static _Thread_local struct {
	struct map began_ns, seen;
	int64_t expires_ns;
} last_scans;

struct search {
	uint64_t scan_key; /* of the user, and whether the log has a pid */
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

/* 0 for a process that is gone, or is only waiting to be reaped. */
static uint64_t start_ticks_of(pid_t pid)
{
	bool is_zombie;
	uint64_t ticks = process_start_ticks(pid, &is_zombie);

	return is_zombie ? 0 : ticks;
}

/* The line lists its pid in each namespace, the innermost last. */
static pid_t own_pid_of(pid_t pid)
{
	struct buffer content = { 0 };
	char *at = (char *)process_read(pid, "status", "\nNSpid:", &content);

	while (at && *at == '\t')
		pid = (pid_t)strtol(at, &at, 10);
	buffer_free(&content);
	return pid;
}

static void see_descriptor(void *context, const char *name)
{
	struct search *search = context;
	struct statx target;
	struct stat link;
	char path[64];

	snprintf(path, sizeof(path), "%s/%.16s", search->descriptors, name);
	/* The link's own mode shows how the file was opened. The file may be on a disk that hangs,
	 * so only what the kernel has cached is asked for. */
	if (search->writes_log || lstat(path, &link) < 0 || !(link.st_mode & S_IWUSR) ||
	    statx(AT_FDCWD, path, AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO,
		  &target) < 0 ||
	    !S_ISREG(target.stx_mode))
		return;
	if (!search->named_pid)
		map_set(&last_scans.seen, hash_pair(target.stx_ino, search->scan_key), 1);
	search->writes_log =
		makedev(target.stx_dev_major, target.stx_dev_minor) == search->log.st_dev &&
		target.stx_ino == search->log.st_ino;
}

/* Services in containers often have one user and one pid, but seldom one name for their logs. */
static bool asks_for_another_log(const struct search *search, pid_t pid)
{
	static const char option[] = "--logfile=";
	struct buffer words = { 0 };

	process_read(pid, "cmdline", option, &words);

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
	/* A program may change its user after it has made its log, so a high pid in the name of the
	 * log is accepted with any user. */
	if (status.st_uid != search->log.st_uid &&
	    (process.pid != search->named_pid || process.pid < FIRST_ORDINARY_PID))
		return;
	process.own_pid = own_pid_of(process.pid);
	if (search->named_pid)
		map_set(&last_scans.seen, hash_pair((uint64_t)process.own_pid, search->scan_key),
			1);
	if (search->named_pid && process.own_pid != search->named_pid)
		return;
	snprintf(search->descriptors, sizeof(search->descriptors), "/proc/%d/fd", process.pid);

	bool may_look = file_list(search->descriptors, "[0-9]*", see_descriptor, search) == 0;

	search->is_possible |= !may_look || search->writes_log;
	if (!may_look && !search->named_pid)
		map_set(&last_scans.seen, search->scan_key, 1);
	/* Anyone can put a pid in a name, and only root can become another user. */
	if (may_look ? !search->writes_log
		     : !search->named_pid ||
			       (search->log.st_uid && search->log.st_uid != status.st_uid) ||
			       asks_for_another_log(search, process.pid))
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

void log_writer_search_free(void)
{
	map_free(&last_scans.began_ns);
	map_free(&last_scans.seen);
}

/* Whether a scan that began after the log last changed found no process that could be its
 * writer. */
static bool last_scan_rules_out(struct search *search)
{
	uint64_t wanted = search->named_pid ? (uint64_t)search->named_pid : search->log.st_ino;

	if (clock_ns(CLOCK_MONOTONIC_COARSE) > last_scans.expires_ns)
		log_writer_search_free();
	if ((int64_t)map_get(&last_scans.began_ns, search->scan_key) <=
		    timespec_ns(search->log.st_ctim) ||
	    map_get(&last_scans.seen, hash_pair(wanted, search->scan_key)))
		return false;
	/* The descriptors of some process were hidden. */
	search->is_possible |= map_get(&last_scans.seen, search->scan_key) != 0;
	return true;
}

static void see_all_processes(struct search *search)
{
	int64_t began_ns = clock_ns(CLOCK_REALTIME_COARSE);

	if (file_list("/proc", "[0-9]*", see_process, search) < 0 || search->best.certain)
		return;

	int64_t lasts_ns = SCAN_CACHE_FACTOR * (clock_ns(CLOCK_REALTIME_COARSE) - began_ns);

	if (!last_scans.began_ns.count)
		last_scans.expires_ns = clock_ns(CLOCK_MONOTONIC_COARSE) +
					MIN(MAX(lasts_ns, SCAN_CACHE_MIN_NS), SCAN_CACHE_MAX_NS);
	map_set(&last_scans.began_ns, search->scan_key, (uint64_t)began_ns);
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
	search.scan_key = hash_pair(search.log.st_uid, search.named_pid != 0);
	/* Outside a container the pid in the name is the writer, which saves a scan of all
	 * processes. */
	snprintf(own_view, sizeof(own_view), "%d", search.named_pid);
	see_process(&search, own_view);
	if (!search.best.certain && !last_scan_rules_out(&search))
		see_all_processes(&search);
	return search;
}

bool log_may_have_writer(int fd, const char *path)
{
	return search_for(fd, path).is_possible;
}

struct log_writer log_writer_find(int fd, const char *path)
{
	struct search search = search_for(fd, path);

	/* With two likely candidates, report none rather than the wrong one. */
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
