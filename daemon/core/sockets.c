#include "daemon/core/sockets.h"

#include "daemon/net/socket_file.h"

struct sockets_change sockets_snapshot(struct parts *parts)
{
	return (struct sockets_change){ listeners_snapshot(&parts->listeners),
					metrics_snapshot(&parts->metrics),
					socket_file_retain(parts->control.file) };
}

int sockets_prepare(struct sockets_change *change, const struct config *config, struct error *error)
{
	socket_file_restore(change->control_file);

	int err = listeners_prepare(change->listeners, config, error);
	int metrics_err = metrics_prepare(change->metrics, err ? NULL : config, error);

	return err ? err : metrics_err;
}

void sockets_end(struct sockets_change *change, bool commits)
{
	socket_file_release(change->control_file);
	if (commits) {
		listeners_commit(change->listeners);
		metrics_commit(change->metrics);
	} else {
		listeners_discard(change->listeners);
		metrics_discard(change->metrics);
	}
}
