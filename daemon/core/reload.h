/* daemon/core/reload.h: changes the configuration of a running daemon.
 *
 * Every step that can fail or block is done first, on a worker, so a configuration is applied
 * either completely or not at all. One reload runs at a time. */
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
	bool is_applied; /* the reply waits for the outputs to switch */
	bool is_wanted;  /* another reload was requested meanwhile */
	struct list clients, next_clients;
	unsigned hung_count;
	uv_timer_t timer;
};

void reloader_init(struct reloader *reloader);
/* `client` may be NULL. */
void reloader_ask(struct reloader *reloader, struct control_client *client);
/* Call it after each step of the scheduler. */
void reloader_check_progress(struct reloader *reloader);
/* Fails the reloads that have not been applied. Do not call reloader_ask() afterwards. */
void reloader_refuse(struct reloader *reloader);
void reloader_close(struct reloader *reloader);
