/* daemon/core/recent.h: tells `snapshot` and `top` where the recent past is.
 *
 * The reply comes once all that has arrived is in the spool. The commands then ask for the spool's
 * files, and read those themselves. */
#pragma once

#include "daemon/core/parts.h"

struct recent {
	struct parts *parts;
	struct list requests;
	uv_timer_t timer;      /* runs while any waits for tailed files */
	struct worker *worker; /* opens the spool's files */
	struct list openings;
};

void recent_init(struct recent *recent, struct parts *parts);
void recent_ask(struct recent *recent, struct control_client *client);
/* Call when the spool has moved on. */
void recent_answer(struct recent *recent);
/* Replies with a descriptor. `kind` is a literal. */
void recent_open_file(struct recent *recent, struct control_client *client, uint64_t segment,
		      const char *kind);
/* Call before the tail closes. */
void recent_stop_waiting(struct recent *recent);
/* Replies to all that still wait. */
void recent_close(struct recent *recent);
