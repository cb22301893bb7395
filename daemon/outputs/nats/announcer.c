#include "daemon/outputs/nats/announcer.h"

#include "daemon/base/log.h"
#include "daemon/outputs/nats/announcement_inbox.h"
#include "daemon/outputs/nats/announcement_queue.h"
#include "daemon/outputs/nats/subscription.h"
#include "lib/base/alloc.h"

#define INBOX_BYTES (256 * KiB)
/* The longest that an announcement waits to be sent while none comes. */
#define POLL_MS 200
#define SEND_TURN_MS 1000
#define DRAIN_MS 5000
#define LOG_EVERY_MS 10000
#define MIN_LIFE_NS NS_PER_SECOND

struct receiving_counts {
	uint64_t received, late;     /* traces */
	uint64_t missed, unreadable; /* messages */
};

enum loss {
	LOSS_OVER_LIMIT,
	LOSS_EXPIRED,
	LOSS_LATE,
	LOSS_MISSED,
	LOSS_UNREADABLE,
	LOSS_COUNT,
};

struct announcer {
	struct nats_client client;
	struct announcement_queue queue;
	struct announcement_inbox inbox;
	int64_t life_ns; /* of an announcement */

	/* The loop's. */
	struct output *output; /* NULL once it is stopped */
	struct output_context *context;
	uint64_t logged[LOSS_COUNT], log_at_ms;

	struct subscription subscription; /* its own thread's */

	/* Under the lock. */
	struct receiving_counts counts;
	uint64_t give_up_at_ms;
	bool has_news; /* in the log, and not yet told to the loop */
};

struct trace_announcer *announcer_of_route(struct announcer *announcer)
{
	return &announcer->queue.of_route;
}

void announcer_begin_step(struct announcer *announcer, uint64_t segment, bool is_last)
{
	announcement_inbox_set_segment(&announcer->inbox, segment + is_last);
}

static bool has_given_up(struct announcer *announcer)
{
	uv_mutex_lock(&announcer->client.lock);

	bool gave_up =
		announcer->client.is_stopping && clock_monotonic_ms() >= announcer->give_up_at_ms;

	uv_mutex_unlock(&announcer->client.lock);
	return gave_up;
}

/* Under the lock. */
static void take_message(struct announcer *announcer, const struct received *received)
{
	struct str message = { libnats.natsMsg_GetData(received->message),
			       (size_t)libnats.natsMsg_GetDataLength(received->message) },
		   ids;

	if (announcement_open(message, &ids) < 0) {
		announcer->counts.unreadable++;
	} else if (received->age_ns > announcer->life_ns) {
		announcer->counts.late += received->is_before_joining ? 0 : announcement_count(ids);
	} else {
		announcement_limit_observe(&announcer->queue.limit, announcement_count(ids),
					   received->stored_ns, clock_ns(CLOCK_BOOTTIME));
		buffer_append_str(&announcer->inbox.ids, ids);
	}
}

/* Takes messages until it is time to send, or the inbox is full. */
static void receive(struct announcer *announcer)
{
	struct nats_client *client = &announcer->client;
	struct subscription *subscription = &announcer->subscription;
	uint64_t end_ms = clock_monotonic_ms() + POLL_MS;
	struct received received;

	for (uint64_t now_ms; subscription->replies && announcer->inbox.ids.len < INBOX_BYTES &&
			      (now_ms = clock_monotonic_ms()) < end_ms;) {
		if (!subscription_next(subscription, (int64_t)(end_ms - now_ms), &received))
			continue;
		uv_mutex_lock(&client->lock);
		take_message(announcer, &received);
		uv_mutex_unlock(&client->lock);
		libnats.natsMsg_Destroy(received.message);
	}
}

/* Returns whether the disk has taken what it was given. */
static bool store_received(struct announcer *announcer)
{
	struct nats_client *client = &announcer->client;
	uint64_t sequence = announcer->inbox.position.sequence;
	size_t count = announcement_count(buffer_str(&announcer->inbox.ids));
	int stored = announcement_inbox_store(&announcer->inbox, announcer->subscription.position);

	if (stored < 0)
		nats_client_set_failure(client, "cannot write to %s: %s", client->config->state_dir,
					strerror(-stored));
	uv_mutex_lock(&client->lock);
	announcer->counts.missed = announcer->subscription.missed_count;
	announcer->counts.received += stored > 0 ? count : 0;
	announcer->has_news |= stored > 0;
	uv_mutex_unlock(&client->lock);
	if (stored > 0 || sequence != announcer->inbox.position.sequence)
		nats_client_notify(client);
	return stored >= 0;
}

static void run(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);
	struct subscription *subscription = &announcer->subscription;

	*subscription = (struct subscription){ .client = client,
					       .position = announcement_log_position(
						       client->config->state_dir),
					       .look_back_ns = announcer->life_ns };
	announcer->inbox.position = subscription->position;
	while (!has_given_up(announcer)) {
		/* Read first, so that what was saved just before the stop is still sent. */
		bool is_stopping = nats_client_is_stopping(client),
		     is_connected = nats_client_connect(client) == 0;

		if (!is_connected)
			subscription_close(subscription);

		bool is_open = is_connected && !is_stopping && subscription_open(subscription) == 0;
		bool has_sent = announcement_queue_send(&announcer->queue, is_connected,
							clock_monotonic_ms() + SEND_TURN_MS);

		/* A new position is stored at once, so that a restart can tell what it has missed.
		 */
		if (is_open &&
		    subscription->position.created_ns == announcer->inbox.position.created_ns)
			receive(announcer);

		/* Once it has given up, the log may be another announcer's. */
		bool has_stored = !has_given_up(announcer) && store_received(announcer);

		if (is_stopping && (has_sent || !is_connected))
			break;
		if (subscription->replies && has_stored && has_sent)
			nats_client_check(client, NATS_OK);
		if (!subscription->replies || is_stopping || !has_stored ||
		    announcer->inbox.ids.len >= INBOX_BYTES)
			nats_client_sleep(client, NATS_CLIENT_RETRY_MS);
	}
	subscription_close(subscription);
}

/* Under the lock. */
static void log_losses(struct announcer *announcer)
{
	static const char *const texts[LOSS_COUNT] = {
		[LOSS_OVER_LIMIT] =
			"too many traces match at once, so some are not announced and lack the spans of other hosts",
		[LOSS_EXPIRED] =
			"the broker was away for longer than look_back, so some kept traces are not announced and lack the spans of other hosts",
		[LOSS_LATE] =
			"some traces were announced longer ago than look_back, so this host does not send its spans of them",
		[LOSS_MISSED] =
			"some batches of announcements were gone from the broker before this host could read them",
		[LOSS_UNREADABLE] =
			"some batches of announcements are damaged, or from a later version of traced",
	};
	const struct sending_counts *sending = &announcer->queue.counts;
	const struct receiving_counts *receiving = &announcer->counts;
	const uint64_t counts[LOSS_COUNT] = { sending->over_limit, sending->expired,
					      receiving->late, receiving->missed,
					      receiving->unreadable + sending->damaged };

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		if (counts[loss] == announcer->logged[loss])
			continue;
		log_warning("%s: %s so far", texts[loss], format_count(counts[loss]).text);
		announcer->logged[loss] = counts[loss];
		announcer->log_at_ms = clock_monotonic_ms() + LOG_EVERY_MS;
	}
}

static void on_news(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);

	uv_mutex_lock(&client->lock);

	bool has_news = announcer->has_news;

	announcer->has_news = false;
	if (!announcer->output || clock_monotonic_ms() >= announcer->log_at_ms)
		log_losses(announcer);
	uv_mutex_unlock(&client->lock);
	if (announcer->output && has_news) {
		announcer->output->wants_step = true;
		announcer->context->on_due(announcer->context);
	}
}

static void on_closed(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);

	output_context_note_stopped(announcer->context);
	announcement_inbox_free(&announcer->inbox);
	free(announcer);
}

struct announcer *announcer_start(struct output *output)
{
	static const struct nats_client_ops ops = {
		"exchange announcements with",
		"kept traces lack the spans of other hosts meanwhile",
		HOST_INBOX,
		run,
		on_news,
		on_closed
	};
	struct announcer *announcer = must_alloc(sizeof(*announcer));

	announcer->life_ns = MAX(output->config->look_back_ns, MIN_LIFE_NS);
	announcer->output = output;
	announcer->context = output->context;
	announcement_queue_init(&announcer->queue, &announcer->client, announcer->life_ns);
	announcement_inbox_init(&announcer->inbox, output->config->state_dir, announcer->life_ns);
	/* The first step says which segment the announcements are for. */
	output->wants_step = true;
	nats_client_start(&announcer->client, &ops, output->context->loop, output->config,
			  output->settings->forward);
	return announcer;
}

struct nats_client *announcer_client(struct announcer *announcer)
{
	return &announcer->client;
}

void announcer_stop(struct announcer *announcer, bool drains)
{
	announcer->output = NULL;
	uv_mutex_lock(&announcer->client.lock);
	announcer->give_up_at_ms = clock_monotonic_ms() + (drains ? DRAIN_MS : 0);
	uv_mutex_unlock(&announcer->client.lock);
	nats_client_stop(&announcer->client);
}

void announcer_describe(struct announcer *announcer, struct json_object *status)
{
	const struct sending_counts *sending = &announcer->queue.counts;
	const struct receiving_counts *counts = &announcer->counts;

	uv_mutex_lock(&announcer->client.lock);
	nats_client_describe(&announcer->client, status);
	json_put_count(status, "sent", sending->sent);
	json_put_count(status, "received", counts->received);
	json_put_count(status, "left_out", sending->over_limit + sending->expired);
	json_put_count(status, "late", counts->late);
	json_put_count(status, "batches_missed",
		       counts->missed + counts->unreadable + sending->damaged);
	uv_mutex_unlock(&announcer->client.lock);
}
