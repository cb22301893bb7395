/* daemon/core/daemon.h: joins sources, intake, outputs and controls; starts and stops them. */
#pragma once

#include "daemon/control/metrics.h"
#include "daemon/control/server.h"
#include "daemon/core/service.h"
#include "daemon/fleet/fleet.h"
#include "daemon/outputs/finisher.h"
#include "daemon/sources/socket/listeners.h"
#include "daemon/sources/tail/tail.h"

/* Makes the configuration afresh. Returns NULL after setting `problem`, to be freed. */
typedef struct config *config_loader(const void *context, char **problem);

struct daemon {
	uv_loop_t loop;
	struct config *config;
	config_loader *load_config;
	const void *load_context;
	int64_t started_ns;
	uint64_t reloads;

	struct totals totals;
	struct intake intake;
	struct finisher finisher;
	struct connections connections;
	struct listeners listeners;
	struct tail tail;
	struct fleet fleet;
	struct control_server control;
	struct metrics metrics;
	struct service service;
	char *spool_note; /* see left_spool.h */
	uv_signal_t signals[4];

	enum {
		DAEMON_RUNNING,
		DAEMON_DRAINING,
		DAEMON_FINISHING,
		DAEMON_CLOSED
	} phase;
	uv_timer_t drain_timer; /* runs until the sources have given what they hold */
	uint64_t drain_deadline_ms, drain_activity;
	struct list flushes, recent_requests;
	bool failed;
};

/* Takes over `config`, and runs until SIGTERM or SIGINT. False if it could not start, or left
 * events unwritten. */
bool daemon_run(struct config *config, config_loader *load_config, const void *load_context);
/* The same, but it takes no events, and stops once the spool is finished. A process calls only one
 * of the two. */
bool daemon_finish(struct config *config);
/* Closes the segment once the sources have given what they hold; at once if that is so and
 * `promptly`. */
void daemon_rotate(struct daemon *daemon, bool promptly);
/* Opens and closes the listeners and the metrics socket to match `config`; on failure none changes.
 * With NULL it only restores deleted socket files. It blocks. */
int daemon_open_sockets(struct daemon *daemon, const struct config *config, struct error *error);
/* Returns NULL, or why the old configuration stays, to be freed. */
char *daemon_reload(struct daemon *daemon);
