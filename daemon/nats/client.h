/* daemon/nats/client.h: a connection to the broker, and the thread that may wait on it.
 *
 * libnats blocks, so each user of the broker runs in a thread of its own and tells the loop by
 * nats_client_notify(). What both touch is guarded by `lock`. */
#pragma once

#include <uv.h>

#include "daemon/base/json.h"
#include "daemon/base/libnats.h"
#include "daemon/config/config.h"

#define STREAM_NAME "traced"
/* A subject is this, the partition, and the host's id. */
#define SUBJECT_PREFIX STREAM_NAME "."
/* Replies come under these, so that a broker can keep a host from reading a collector's. */
#define HOST_INBOX "_INBOX.host"
#define COLLECTOR_INBOX "_INBOX.collector"
#define NATS_CLIENT_TIMEOUT_MS 2000
#define NATS_CLIENT_RETRY_MS 250

struct nats_client;

struct nats_client_ops {
	const char *verb, *meanwhile; /* for the log: "forward to", and what a failure means */
	const char *inbox_prefix;
	void (*run)(struct nats_client *client);
	/* Both run on the loop. After `on_closed` the client may be freed. */
	void (*on_news)(struct nats_client *client);
	void (*on_closed)(struct nats_client *client);
};

struct nats_client {
	const struct nats_client_ops *ops;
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
	bool is_denied;    /* the broker has denied a permission since the last success */
	char failure[256]; /* why the broker cannot be used now; empty if it can */
	uint64_t failure_since_ms;

	/* The loop's. */
	uv_thread_t thread;
	uv_async_t news;
	bool has_logged_failure, has_logged_denial;
};

/* For the loop. */
void nats_client_start(struct nats_client *client, const struct nats_client_ops *ops,
		       uv_loop_t *loop, struct config *config, const struct broker *broker);
/* Makes it reconnect if its certificates or credentials have changed. */
void nats_client_reload(struct nats_client *client);
/* `run` should then return soon. */
void nats_client_stop(struct nats_client *client);
/* Adds "address", and "error" if there is one. Hold the lock. */
void nats_client_describe(const struct nats_client *client, struct json_object *status);

/* For any thread. */
void nats_client_wake(struct nats_client *client);
void nats_client_notify(struct nats_client *client);
/* It also differs between two machines that resume from one snapshot of memory. */
uint64_t nats_unique_number(void);

/* For its own thread. */
bool nats_client_is_stopping(struct nats_client *client);
/* A subject for replies, which the caller frees. */
char *nats_client_new_inbox(const struct nats_client *client);
/* Waits that long, or until woken. */
void nats_client_sleep(struct nats_client *client, uint64_t ms);
/* On failure, both set `failure` for the status and the log. Neither retries. */
int nats_client_connect(struct nats_client *client);
int nats_client_find_stream(struct nats_client *client);
/* The same for any stream, which is made if need be. `config` needs no storage or replicas. The
 * caller destroys `info`. */
int nats_client_open_stream(struct nats_client *client, jsStreamConfig *config,
			    jsStreamInfo **info);
/* Sets `failure` from the last call of libnats on this thread, or clears it for NATS_OK. A denied
 * permission takes precedence over both. Returns 0 for NATS_OK, and otherwise -EIO. */
int nats_client_check(struct nats_client *client, natsStatus status);
/* Whether the failure is a permission that the broker has denied. */
bool nats_client_is_denied(struct nats_client *client);
void nats_client_set_failure(struct nats_client *client, const char *format, ...) PRINTF_LIKE(2);
