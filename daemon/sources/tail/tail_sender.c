#include "daemon/sources/tail/tail_sender.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/clock.h"
#include "daemon/sources/process.h"
#include "daemon/sources/script_access.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/read/origin.h"
#include "lib/read/v8/log_name.h"

static bool is_owned_by(struct str path, uid_t owner)
{
	char *terminated = must_format("%.*s", STR_ARG(path));
	struct stat status;
	bool is_owned = lstat(terminated, &status) == 0 && status.st_uid == owner;

	free(terminated);
	return is_owned;
}

/* The log of a worker isolate may be made long after its process started, or be found only after
 * the process has ended. So it takes the sender of the main isolate's log. */
static bool adopt_main_isolates_sender(struct tail_offset *resume_at, struct registry *registry,
				       struct str dir, uid_t owner)
{
	struct source_offsets logs = { 0 };
	struct tail_offset log;
	struct str path;
	bool found = false;

	registry_find_main_logs(registry, dir, resume_at->pid, &logs);
	for (size_t i = logs.count; !found && i--;)
		found = tail_offset_decode(buffer_str(&logs.items[i].value), &log, &path) &&
			is_owned_by(path, owner);
	if (found) {
		resume_at->writer = log.writer;
		resume_at->flags |= log.flags & TAIL_HAS_OTHER_ROOT;
		memcpy(resume_at->sender, log.sender, sizeof(log.sender));
	}
	source_offsets_free(&logs);
	return found;
}

/* Two main isolates are two processes, even with one directory and pid, or one path in turn. */
void tail_sender_identify(struct tail_offset *resume_at, int fd, const char *path,
			  struct registry *registry)
{
	struct v8_log_name name = v8_log_name(path);
	struct str scope = *name.worker ? str_between(path, strrchr(path, '/')) : str_of(path);
	struct stat status = { .st_uid = (uid_t)-1 };

	fstat(fd, &status);
	resume_at->writer = log_writer_find(fd, path);
	if (process_root_of(resume_at->writer.pid) == ROOT_OTHER)
		resume_at->flags |= TAIL_HAS_OTHER_ROOT;
	resume_at->pid = name.pid                ? name.pid
			 : resume_at->writer.pid ? resume_at->writer.own_pid
						 : ID_ABSENT;
	memcpy(resume_at->worker, name.worker, sizeof(resume_at->worker));
	if (*name.worker && !resume_at->writer.certain &&
	    adopt_main_isolates_sender(resume_at, registry, scope, status.st_uid))
		return;
	if (resume_at->writer.pid)
		process_sender(resume_at->writer.pid, resume_at->sender);
	else
		snprintf(resume_at->sender, sizeof(resume_at->sender), "path:%016" PRIx64,
			 hash_str(scope, *name.worker ? status.st_uid
						      : (uint64_t)clock_ns(CLOCK_REALTIME)));
}

/* Any user may have written to a log that is open to all. */
uid_t tail_sender_script_user(const struct tail_offset *resume_at, const struct stat *status)
{
	return resume_at->flags & TAIL_HAS_OTHER_ROOT || status->st_mode & S_IWOTH ? SCRIPT_ID_NONE
										   : status->st_uid;
}
