#include "daemon/outputs/nats/forwarder.h"

#include <stdlib.h>

#include "daemon/base/clock.h"
#include "daemon/base/lag.h"
#include "daemon/base/log.h"
#include "lib/base/alloc.h"
#include "lib/fleet/batch.h"

/* Long enough for a cluster to elect a leader. */
#define DRAIN_MS 15000
#define IDLE_CHECK_MS 5000
/* A broker that is full is sent a whole batch at each try, by every host. */
#define MAX_PAUSE_MS 4000
/* The slowest network on which a batch still gets through. */
#define MIN_BYTES_PER_MS 10
/* The headers that a broker adds to a message count towards its limit. */
#define HEADER_BYTES 256

struct forwarder {
	struct nats_client client;
	struct queue *queue;
	void (*on_closed)(void *context);
	void *context;
	bool drains;

	/* Used only by its thread. */
	bool has_stream, gave_up;
	uint64_t publish_took_ms; /* the latest publish, successful or not */
	uint64_t pause_ms;        /* before the next try; it grows while the broker refuses */

	/* Under the lock. */
	uint64_t give_up_at_ms;
	uint64_t sent_batches, sent_bytes, cut_events, damaged_events;

	uint64_t logged_cut_events, logged_damaged_events;
};

/* A stop waits for a broker that is there but not ready, and not for one that cannot be reached. */
static bool should_give_up(struct forwarder *forwarder, bool is_reachable)
{
	uv_mutex_lock(&forwarder->client.lock);
	forwarder->gave_up |=
		forwarder->client.is_stopping &&
		clock_monotonic_ms() + (is_reachable ? 0 : DRAIN_MS - NATS_CLIENT_TIMEOUT_MS / 2) >=
			forwarder->give_up_at_ms;
	uv_mutex_unlock(&forwarder->client.lock);
	return forwarder->gave_up;
}

static bool prepare(struct forwarder *forwarder)
{
	if (nats_client_connect(&forwarder->client) < 0)
		forwarder->has_stream = false;
	else if (!forwarder->has_stream)
		forwarder->has_stream = nats_client_find_stream(&forwarder->client) == 0;
	return forwarder->has_stream;
}

static void wait_to_retry(struct forwarder *forwarder)
{
	forwarder->has_stream = false;
	if (should_give_up(forwarder, nats_client_connect(&forwarder->client) == 0))
		return;
	nats_client_sleep(&forwarder->client,
			  nats_client_is_stopping(&forwarder->client)
				  ? NATS_CLIENT_RETRY_MS
				  : MAX(forwarder->pause_ms, NATS_CLIENT_RETRY_MS));
}

/* It has no Nats-Msg-Id, and only collectors drop repeats. The replicas of nats-server 2.9 count
 * the repeats that they refuse in memory alone, so that after a crash they number messages
 * differently, and an acknowledgement deletes the wrong one. */
static bool publish_once(struct forwarder *forwarder, struct str batch,
			 const struct batch_header *header)
{
	struct host_id_text host = host_id_text(&header->host);
	char *subject = must_format(SUBJECT_PREFIX "%d.%s", header->host.id[0] % FLEET_PARTITIONS,
				    host.text);
	/* A dead leader never answers, but a slow network takes long too. */
	uint64_t start_ms = clock_monotonic_ms(),
		 wait_ms = NATS_CLIENT_TIMEOUT_MS +
			   MIN(2 * forwarder->publish_took_ms, batch.len / MIN_BYTES_PER_MS);
	jsPubOptions options = { .MaxWait = (int64_t)wait_ms };
	jsErrCode refusal = 0;
	natsStatus status = libnats.js_Publish(NULL, forwarder->client.js, subject, batch.data,
					       (int)batch.len, &options, &refusal);
	bool is_sent = nats_client_check(&forwarder->client, status) == 0;

	forwarder->publish_took_ms = clock_monotonic_ms() - start_ms;
	forwarder->pause_ms =
		refusal ? MIN(2 * forwarder->pause_ms + NATS_CLIENT_RETRY_MS, MAX_PAUSE_MS) : 0;
	uv_mutex_lock(&forwarder->client.lock);
	forwarder->sent_batches += is_sent;
	forwarder->sent_bytes += is_sent ? batch.len : 0;
	uv_mutex_unlock(&forwarder->client.lock);
	free(subject);
	return is_sent;
}

static void publish(struct forwarder *forwarder, struct str batch);

static void publish_part(struct batch_packer *packer, struct str batch)
{
	publish(packer->context, batch);
}

/* For a broker whose limit is lower than the usual one. */
static void publish_in_parts(struct forwarder *forwarder, struct str bytes, size_t max_bytes)
{
	struct batch_packer packer = { .max_bytes = max_bytes,
				       .usual_bytes = max_bytes,
				       .on_batch = publish_part,
				       .context = forwarder };
	struct batch batch = { 0 };
	int err = batch_open(&batch, bytes);

	if (!err)
		batch_repack(&batch, &packer);
	uv_mutex_lock(&forwarder->client.lock);
	forwarder->cut_events += packer.cut_count;
	forwarder->damaged_events += err ? batch.header.count : 0;
	uv_mutex_unlock(&forwarder->client.lock);
	nats_client_notify(&forwarder->client);
	batch_packer_free(&packer);
	batch_free(&batch);
}

/* Returns when the broker has it, or `gave_up` is set. */
static void publish(struct forwarder *forwarder, struct str batch)
{
	struct batch_header header;

	batch_read_header(batch, &header);
	for (; !should_give_up(forwarder, true); wait_to_retry(forwarder)) {
		if (!prepare(forwarder))
			continue;

		int64_t max_bytes =
			libnats.natsConnection_GetMaxPayload(forwarder->client.connection) -
			HEADER_BYTES;

		if (max_bytes < (int64_t)KiB) {
			nats_client_set_failure(&forwarder->client, "its max_payload is too small");
		} else if ((int64_t)batch.len > max_bytes) {
			publish_in_parts(forwarder, batch, (size_t)max_bytes);
			return;
		} else if (publish_once(forwarder, batch, &header)) {
			return;
		}
	}
}

/* Another process may have sent it, and then only its numbers tell a collector so. */
static void clear_nonce(struct str batch)
{
	struct batch_header header;

	if (batch_read_header(batch, &header) < 0 || !header.nonce)
		return;
	header.nonce = 0;
	batch_seal_header(&header);
	memcpy((char *)batch.data, &header, sizeof(header));
}

/* Once it has given up, the queue may be another forwarder's. */
static void send_message(struct forwarder *forwarder, const struct queued_message *message)
{
	if (message->is_inherited)
		clear_nonce(message->record.body);
	publish(forwarder, message->record.body);
	if (!should_give_up(forwarder, true))
		queue_pop(forwarder->queue, message);
}

static void run(struct nats_client *client)
{
	struct forwarder *forwarder = CONTAINER_OF(client, struct forwarder, client);
	struct queued_message message = { 0 };

	while (!should_give_up(forwarder, true)) {
		/* Read first, so that what was queued just before the stop is still sent. */
		bool is_stopping = nats_client_is_stopping(client);
		int found = queue_peek(forwarder->queue, &message);

		if (found > 0) {
			send_message(forwarder, &message);
		} else if (found < 0) {
			nats_client_set_failure(client, "cannot read its batches in %s: %s",
						client->config->state_dir, strerror(-found));
			wait_to_retry(forwarder);
		} else if (is_stopping) {
			break;
		} else {
			bool is_well =
				prepare(forwarder) && nats_client_check(client, NATS_OK) == 0;

			buffer_free(&message.content);
			queue_wait(forwarder->queue,
				   clock_monotonic_ms() +
					   (is_well ? IDLE_CHECK_MS : NATS_CLIENT_TIMEOUT_MS / 2));
		}
	}
	buffer_free(&message.content);
}

static void on_news(struct nats_client *client)
{
	struct forwarder *forwarder = CONTAINER_OF(client, struct forwarder, client);

	uv_mutex_lock(&client->lock);
	if (forwarder->damaged_events > forwarder->logged_damaged_events)
		log_error("a batch in %s is damaged, and is not forwarded",
			  client->config->state_dir);
	if (forwarder->cut_events > forwarder->logged_cut_events)
		log_warning(
			"events larger than the broker's max_payload are forwarded without their args");
	forwarder->logged_damaged_events = forwarder->damaged_events;
	forwarder->logged_cut_events = forwarder->cut_events;
	uv_mutex_unlock(&client->lock);
}

static void on_closed(struct nats_client *client)
{
	struct forwarder *forwarder = CONTAINER_OF(client, struct forwarder, client);
	uint64_t waiting_bytes = queue_backlog(forwarder->queue).bytes;

	if (waiting_bytes && forwarder->drains)
		log_warning("stopping with %s not yet forwarded, in %s; the next start sends it",
			    format_size(waiting_bytes).text, client->config->state_dir);
	forwarder->on_closed(forwarder->context);
	queue_release(forwarder->queue);
	free(forwarder);
}

struct forwarder *forwarder_start(uv_loop_t *loop, struct config *config,
				  const struct broker *broker, struct queue *queue,
				  void (*when_closed)(void *context), void *context)
{
	static const struct nats_client_ops ops = { "forward to", "batches wait on disk",
						    HOST_INBOX,   run,
						    on_news,      on_closed };
	struct forwarder *forwarder = must_alloc(sizeof(*forwarder));

	forwarder->queue = queue_retain(queue);
	forwarder->on_closed = when_closed;
	forwarder->context = context;
	nats_client_start(&forwarder->client, &ops, loop, config, broker);
	return forwarder;
}

struct nats_client *forwarder_client(struct forwarder *forwarder)
{
	return &forwarder->client;
}

void forwarder_stop(struct forwarder *forwarder, bool drains)
{
	forwarder->drains = drains;
	uv_mutex_lock(&forwarder->client.lock);
	forwarder->give_up_at_ms = clock_monotonic_ms() + (drains ? DRAIN_MS : 0);
	uv_mutex_unlock(&forwarder->client.lock);
	nats_client_stop(&forwarder->client);
	queue_wake(forwarder->queue);
}

void forwarder_describe(struct forwarder *forwarder, struct json_object *status)
{
	struct queue_backlog backlog = queue_backlog(forwarder->queue);
	uint64_t lost = queue_lost_events(forwarder->queue);

	uv_mutex_lock(&forwarder->client.lock);
	nats_client_describe(&forwarder->client, status);
	json_put_count(status, "backlog_segments", backlog.segment_count);
	json_put_count(status, "backlog_bytes", backlog.bytes);
	json_put_lag(status, backlog.oldest_ns);
	json_put_count(status, "batches_sent", forwarder->sent_batches);
	json_put_count(status, "bytes_sent", forwarder->sent_bytes);
	json_put_count(status, "events_cut", forwarder->cut_events);
	json_put_count(status, "events_lost", lost + forwarder->damaged_events);
	uv_mutex_unlock(&forwarder->client.lock);
}
