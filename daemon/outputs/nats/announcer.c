#include "daemon/outputs/nats/announcer.h"

#include "daemon/base/log.h"
#include "daemon/outputs/nats/announcement_queue.h"
#include "daemon/outputs/nats/subscription.h"
#include "lib/base/alloc.h"
#include "lib/spool/store.h"

/* With one pull more, the decisions of a live step still fit in memory. */
#define INBOX_BYTES (768 * KiB)
/* The longest that an announcement waits to be sent while none comes. */
#define POLL_MS 200
#define SEND_TURN_MS 1000
#define DRAIN_MS 5000
#define LOG_EVERY_MS 10000
#define EXPIRE_EVERY_NS (10 * NS_PER_SECOND)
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
	int64_t life_ns; /* of an announcement */

	/* The loop's. */
	struct output *output; /* NULL once it is stopped */
	struct output_context *context;
	uint64_t logged[LOSS_COUNT], log_at_ms;

	/* The worker's. */
	struct announcement_log log;
	int64_t expired_ns;

	struct subscription subscription; /* its own thread's */

	/* Under the lock. */
	struct receiving_counts counts;
	uint64_t give_up_at_ms;
	struct buffer inbox;
	struct stream_position inbox_position;
	bool has_news; /* that position is not in the log yet */
};

struct trace_announcer *announcer_of_route(struct announcer *announcer)
{
	return &announcer->queue.of_route;
}

/* The ids stay in the inbox until they are on disk. A pass needs all that came during its segment,
 * however long that is. */
int announcer_log_received(struct announcer *announcer, const struct spool_view *spool,
			   uint64_t segment)
{
	const char *dir = spool->dir->path;
	struct announced entry = { .segment = segment, .arrival_ns = spool_now_ns(spool) };
	struct buffer ids = { 0 };

	uv_mutex_lock(&announcer->client.lock);

	/* The log keeps its last file for the position, so an empty one lets the last ids expire.
	 */
	bool has_news = announcer->has_news ||
			(announcer->inbox_position.created_ns &&
			 entry.arrival_ns - announcer->log.opened_ns > announcer->life_ns);

	buffer_append_str(&ids, buffer_str(&announcer->inbox));
	entry.position = announcer->inbox_position;
	announcer->has_news = false;
	uv_mutex_unlock(&announcer->client.lock);
	entry.ids = buffer_str(&ids);

	int err = has_news ? announcement_log_append(&announcer->log, dir, &entry) : 0;

	uv_mutex_lock(&announcer->client.lock);
	announcer->has_news |= err != 0;
	if (!err && ids.len) {
		announcer->inbox.len -= ids.len;
		memmove(announcer->inbox.data, announcer->inbox.data + ids.len,
			announcer->inbox.len);
	}
	uv_mutex_unlock(&announcer->client.lock);
	buffer_free(&ids);
	nats_client_wake(&announcer->client);
	if (llabs(entry.arrival_ns - announcer->expired_ns) >= EXPIRE_EVERY_NS) {
		int64_t started_ns = store_started_ns(dir, segment);

		announcement_log_expire(dir, (started_ns ? started_ns : entry.arrival_ns) -
						     announcer->life_ns);
		announcer->expired_ns = entry.arrival_ns;
	}
	return err;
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
		announcer->counts.received += announcement_count(ids);
		announcement_limit_observe(&announcer->queue.limit, announcement_count(ids),
					   received->stored_ns, clock_ns(CLOCK_BOOTTIME));
		buffer_append_str(&announcer->inbox, ids);
	}
}

/* Takes messages until one has been awaited in vain, or it is time to send. */
static void receive(struct announcer *announcer)
{
	struct nats_client *client = &announcer->client;
	struct subscription *subscription = &announcer->subscription;
	uint64_t end_ms = clock_monotonic_ms() + POLL_MS;
	struct received received;

	for (uint64_t now_ms; subscription->replies && (now_ms = clock_monotonic_ms()) < end_ms;) {
		uv_mutex_lock(&client->lock);

		bool has_room = announcer->inbox.len < INBOX_BYTES, had_news = announcer->has_news;

		uv_mutex_unlock(&client->lock);
		if (!has_room && !subscription->pulled_left) {
			nats_client_sleep(client, end_ms - now_ms);
			return;
		}

		bool has_message = subscription_next(subscription, has_room,
						     (int64_t)(end_ms - now_ms), &received);

		uv_mutex_lock(&client->lock);
		if (has_message)
			take_message(announcer, &received);
		announcer->counts.missed = subscription->missed_count;
		announcer->has_news |= memcmp(&announcer->inbox_position, &subscription->position,
					      sizeof(subscription->position)) != 0;
		announcer->inbox_position = subscription->position;
		if (announcer->has_news && (!had_news || has_message))
			nats_client_notify(client);
		uv_mutex_unlock(&client->lock);
		if (has_message)
			libnats.natsMsg_Destroy(received.message);
	}
}

static void run(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);
	struct subscription *subscription = &announcer->subscription;

	*subscription = (struct subscription){ .client = client,
					       .position = announcement_log_position(
						       client->config->state_dir),
					       .look_back_ns = announcer->life_ns };
	uv_mutex_lock(&client->lock);
	announcer->inbox_position = subscription->position;
	uv_mutex_unlock(&client->lock);
	while (!has_given_up(announcer)) {
		/* Read first, so that what was saved just before the stop is still sent. */
		bool is_stopping = nats_client_is_stopping(client),
		     is_connected = nats_client_connect(client) == 0;

		if (!is_connected)
			subscription_close(subscription);

		bool is_open = is_connected && !is_stopping && subscription_open(subscription) == 0;
		bool has_sent = announcement_queue_send(&announcer->queue, is_connected,
							clock_monotonic_ms() + SEND_TURN_MS);

		if (is_stopping && (has_sent || !is_connected))
			break;
		if (is_open)
			receive(announcer);
		if (subscription->replies && !is_stopping && has_sent)
			nats_client_check(client, NATS_OK);
		else if (!subscription->replies || is_stopping)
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

	enum step_need need = announcer->inbox.len >= INBOX_BYTES ? STEP_AT_ONCE
			      : announcer->has_news               ? STEP_AFTER_PAUSE
								  : STEP_NOT_NEEDED;

	if (!announcer->output || clock_monotonic_ms() >= announcer->log_at_ms)
		log_losses(announcer);
	uv_mutex_unlock(&client->lock);
	if (announcer->output && need > announcer->output->step_need) {
		announcer->output->step_need = need;
		announcer->context->on_due(announcer->context);
	}
}

static void on_closed(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);

	output_context_note_stopped(announcer->context);
	buffer_free(&announcer->inbox);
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
