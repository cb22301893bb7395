/* daemon/core/reload.h: changes the configuration of a running daemon.
 *
 * All that can fail or wait comes first, on a worker, so the daemon has the whole of the new
 * configuration or the whole of the old. One reload runs at a time. */
#pragma once

#include "daemon/core/parts.h"

/* Builds a new configuration, on any thread. Sets `config` only if it succeeds. */
typedef int config_loader(const void *context, struct config **config, struct error *error);

struct reloader {
	/* Set these, zero the rest, and call reloader_init(). */
	struct parts *parts;
	config_loader *load_config;
	const void *load_context;
	/* Takes over a configuration whose sockets are open. */
	void (*apply)(struct reloader *reloader, struct config *config);

	char *spool_link; /* see spool_link.h */
	struct reload *running;
	bool is_applied; /* the running one waits for the outputs to change over */
	bool is_wanted;  /* another, after it */
	struct list clients, next_clients;
	unsigned hung_count;
	uv_timer_t timer;
};

void reloader_init(struct reloader *reloader);
/* `client` may be NULL. */
void reloader_ask(struct reloader *reloader, struct control_client *client);
/* Call when the scheduler has moved on. */
void reloader_see_progress(struct reloader *reloader);
/* Refuses the reloads that have not been applied. Ask for no more. */
void reloader_refuse(struct reloader *reloader);
void reloader_close(struct reloader *reloader);
