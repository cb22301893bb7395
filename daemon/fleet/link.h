/* daemon/fleet/link.h: a connection to the broker, and the thread that may wait on it.
 *
 * libnats blocks, so each user of the broker runs in a thread of its own and tells the loop by
 * link_notify(). What both touch is guarded by `lock`. */
#pragma once

#include <uv.h>

#include "daemon/base/json.h"
#include "daemon/config/config.h"
#include "daemon/fleet/libnats.h"

#define STREAM_NAME "traced"
/* A subject is this, the partition, and the host's id. */
#define SUBJECT_PREFIX STREAM_NAME "."
#define LINK_TIMEOUT_MS 2000
#define LINK_RETRY_MS 250

struct link;

struct link_ops {
	const char *verb, *meanwhile; /* for the log: "forward to", and what a failure means */
	void (*run)(struct link *link);
	/* On the loop. After the second the link is no longer in use. */
	void (*on_news)(struct link *link);
	void (*on_closed)(struct link *link);
};

struct link {
	const struct link_ops *ops;
	struct config *config;
	const struct broker *broker;

	/* The thread's. */
	natsConnection *connection;
	jsCtx *js;
	uint64_t oldest_message; /* its number when the stream was last found, or 0 */
	uint64_t files_hash;     /* of the broker's files, as the connection has read them */
	uint64_t denied_at_ms;   /* when the connection was found to lack a permission, or 0 */

	uv_mutex_t lock;
	uv_cond_t wake;
	bool is_woken, is_stopping, has_ended, is_reloaded;
	bool is_denied;    /* since all was last well, the broker has denied a permission */
	char problem[256]; /* empty while all is well */
	uint64_t problem_since_ms;

	/* The loop's. */
	uv_thread_t thread;
	uv_async_t news;
	bool has_logged_problem, has_logged_denial;
};

/* For the loop. */
void link_start(struct link *link, const struct link_ops *ops, uv_loop_t *loop,
		struct config *config, const struct broker *broker);
/* Has it connect anew if its certificates or credentials have changed. */
void link_reload(struct link *link);
/* `run` should then return soon. */
void link_stop(struct link *link);
/* Adds "address", and "error" if there is one. Hold the lock. */
void link_describe(const struct link *link, struct json_object *status);

/* For any thread. */
void link_wake(struct link *link);
void link_notify(struct link *link);

/* For its own thread. */
bool link_is_stopping(struct link *link);
/* Waits that long, or until woken. */
void link_sleep(struct link *link, uint64_t ms);
/* Both say whether all is well, and else set the problem. The first makes one try. */
bool link_connect(struct link *link);
bool link_find_stream(struct link *link);
/* Sets the problem from the last call of libnats on this thread, or clears it for NATS_OK.
 * A permission that the broker has denied comes before both. Returns whether `status` is NATS_OK.
 */
bool link_check(struct link *link, natsStatus status);
/* Whether the problem is a permission that the broker has denied. */
bool link_is_denied(struct link *link);
void link_set_problem(struct link *link, const char *format, ...) PRINTF_LIKE(2);
