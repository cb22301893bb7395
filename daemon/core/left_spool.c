#include "daemon/core/left_spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/core/daemon.h"
#include "daemon/core/spool_link.h"
#include "lib/base/alloc.h"
#include "lib/base/file.h"
#include "lib/spool/store.h"

static bool is_abandoned(const char *dir)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool is_free = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;

	if (fd >= 0)
		close(fd);
	return is_free;
}

/* An output that has a cursor but is not in `config` would lose its events. */
static bool has_outputs_of(const struct config *config, const struct map *cursors)
{
	bool is_same = cursors->count == config->output_count;

	for (size_t i = 0; i < config->output_count; i++)
		is_same &= map_get(cursors, store_consumer_key(config->outputs[i].dir)) != 0;
	return is_same;
}

/* In another user's spool, we would create files that its own daemon cannot use. */
static bool is_own(const char *dir)
{
	struct stat status;

	return stat(dir, &status) == 0 && status.st_uid == geteuid();
}

static bool finish_in_child(struct config *config)
{
	int status = 1;

	log_info("finishing what an earlier run left in %s", config->state_dir);

	pid_t pid = fork();

	if (pid == 0) {
		unsetenv("NOTIFY_SOCKET");
		_exit(daemon_finish(config));
	}
	return pid > 0 && waitpid(pid, &status, 0) == pid && !status;
}

/* Returns false if something is still left. */
static bool finish(struct config *config, bool takes_any_outputs)
{
	const char *dir = config->state_dir;
	struct map cursors = { 0 };

	if (!is_abandoned(dir))
		return true;
	store_load_cursors(dir, &cursors);

	bool is_done = !spool_is_unfinished(dir, &cursors);

	if (!is_done && is_own(dir) && (takes_any_outputs || has_outputs_of(config, &cursors)))
		is_done = finish_in_child(config);
	if (!is_done)
		log_warning(
			"%s holds events that are not written yet; start traced once as it was run there",
			dir);
	map_free(&cursors);
	return is_done;
}

void left_spool_finish(struct config *config)
{
	/* Delete nothing: the earlier run may have had a larger --keep than the file gives. */
	for (size_t i = 0; i < config->output_count; i++)
		config->outputs[i].keep = (struct retention){ 0 };
	finish(config, false);
	config_release(config);
}

bool left_spool_is_linked(const char *state_dir)
{
	char *path = must_format(SPOOL_LINK_PATH, state_dir);
	bool is_linked = access(path, F_OK) == 0;

	free(path);
	return is_linked;
}

void left_spool_finish_linked(struct config *config)
{
	char *path = must_format(SPOOL_LINK_PATH, config->state_dir);

	free(config->state_dir);
	config->state_dir = realpath(path, NULL);
	if (config->state_dir && is_abandoned(config->state_dir) && finish(config, true))
		unlink(path);
	free(path);
	config_release(config);
}
