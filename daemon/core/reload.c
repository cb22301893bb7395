/* Changes the configuration of a running daemon. All that can fail comes first, so that it is the
 * whole of the new one or the whole of the old. */
#include <errno.h>
#include <unistd.h>

#include "daemon/core/daemon.h"
#include "daemon/core/left_spool.h"
#include "daemon/outputs/file_names.h"
#include "lib/base/alloc.h"

static char *check_outputs(const struct config *config)
{
	for (size_t i = 0; i < config->output_count; i++) {
		if (config->outputs[i].forward)
			continue;

		const char *dir = config->outputs[i].dir;
		struct dir_lock *lock = NULL;
		int err = dir_lock_take(&lock, dir, OUTPUT_DIR_MODE);

		dir_lock_release(lock);
		if (err == -EWOULDBLOCK)
			return must_format("another traced is using %s", dir);
		if (err || access(dir, W_OK) < 0)
			return must_format("cannot write to %s: %s", dir,
					   strerror(err ? -err : errno));
	}
	return NULL;
}

static void keep_until_restart(char **wanted, const char *current, const char *what)
{
	if (*wanted && (!current || !is_same_path(*wanted, current)))
		log_warning("%s moves to %s only with a restart", what, *wanted);
	free(*wanted);
	*wanted = current ? must_strdup(current) : NULL;
}

int daemon_open_sockets(struct daemon *daemon, const struct config *config, struct error *error)
{
	struct listeners_change *listeners = listeners_snapshot(&daemon->listeners);
	struct metrics_change *metrics = metrics_snapshot(&daemon->metrics);
	struct socket_file *control_file = socket_file_retain(daemon->control.file);

	socket_file_restore(control_file);

	int err = listeners_prepare(listeners, config, error);

	err = metrics_prepare(metrics, err ? NULL : config, error) ?: err;
	socket_file_release(control_file);
	if (config && !err) {
		listeners_commit(listeners);
		metrics_commit(metrics);
	} else {
		listeners_discard(listeners);
		metrics_discard(metrics);
	}
	return err;
}

/* What has arrived is finished by the old rules, so the change starts a segment. */
static void switch_to(struct daemon *daemon, struct config *config)
{
	struct config *old = daemon->config;

	left_spool_note(&daemon->spool_note, config->state_dir, old->state_dir);
	keep_until_restart(&config->state_dir, old->state_dir, "the state");
	keep_until_restart(&config->control_path, old->control_path, "the control socket");
	daemon->config = config;
	intake_configure(&daemon->intake, config);
	connections_configure(&daemon->connections);
	finisher_configure(&daemon->finisher, config, daemon->intake.segment);
	tail_configure(&daemon->tail);
	fleet_configure(&daemon->fleet, config);
	listeners_announce(&daemon->listeners);
	config_release(old);
	daemon->reloads++;
}

char *daemon_reload(struct daemon *daemon)
{
	char *problem = NULL;
	struct error error;

	service_notify(&daemon->service, "RELOADING=1\n");

	struct config *config = daemon->load_config(daemon->load_context, &problem);

	if (!problem)
		problem = check_outputs(config);
	if (daemon_open_sockets(daemon, problem ? NULL : config, &error) < 0)
		problem = must_strdup(error.text);
	if (problem) {
		log_problem(must_format("not reloaded; the old configuration stays: %s", problem));
		config_release(config);
	} else {
		switch_to(daemon, config);
		log_info("reloaded the configuration");
	}
	service_notify(&daemon->service, "READY=1\n");
	return problem;
}
