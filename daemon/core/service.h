/* daemon/core/service.h: tells systemd how the daemon is doing. Without systemd it does nothing. */
#pragma once

#include <uv.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

struct service {
	void (*describe)(struct service *service, struct buffer *out); /* appends the status line */
	uv_timer_t watchdog;
	struct worker *worker; /* NULL without systemd */
	size_t unsent_count;
};

/* Loads libsystemd if systemd has passed sockets or wants notifications. Call it first. */
int service_load(struct error *error);
void service_init(struct service *service, uv_loop_t *loop,
		  void (*describe)(struct service *service, struct buffer *out));
/* `state` is lines such as "READY=1\n". The status line goes with it. */
void service_notify(struct service *service, const char *state);
void service_close(struct service *service);
