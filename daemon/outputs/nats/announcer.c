#include "daemon/outputs/nats/announcer.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/outputs/nats/subscription.h"
#include "lib/base/alloc.h"
#include "lib/fleet/announcement.h"
#include "lib/spool/store.h"

/* With one pull more, the decisions of a live step still fit in memory. */
#define INBOX_BYTES (448 * KiB)
/* The longest that an announcement waits to be sent while none comes. */
#define POLL_MS 200
#define DRAIN_MS 5000
#define LOG_EVERY_MS 10000
#define MIN_LIFE_NS NS_PER_SECOND

struct announcement_counts {
	uint64_t sent, received, late; /* traces, as are the next two */
	uint64_t over_limit, expired;
	uint64_t missed, unreadable; /* messages */
};

struct announcer {
	struct nats_client client;
	int64_t life_ns; /* of an announcement */

	/* The loop's. */
	struct output *output; /* NULL once it is stopped */
	struct output_context *context;
	struct announcement_counts logged;
	uint64_t log_at_ms;

	/* The worker's. */
	struct trace_announcer of_route;
	struct buffer to_send;
	uint64_t last_file;
	int error;
	struct announcement_log log;

	/* Its thread's. */
	struct subscription subscription;

	/* Under the lock. */
	struct announcement_limit limit;
	struct announcement_counts counts;
	bool has_files, has_news;
	uint64_t give_up_at_ms;
	struct buffer inbox;
	struct stream_position inbox_position;
};

static size_t id_count(struct str ids)
{
	return ids.len / sizeof(struct trace_id);
}

/* Each file is one message. The time is its number, so that no process reuses one. */
static int save_to_send(struct trace_announcer *of_route)
{
	struct announcer *announcer = CONTAINER_OF(of_route, struct announcer, of_route);

	if (announcer->to_send.len) {
		announcer->last_file =
			MAX(announcer->last_file + 1, (uint64_t)clock_ns(CLOCK_REALTIME));

		char *path = store_path(announcer->client.config->state_dir, announcer->last_file,
					STORE_TO_ANNOUNCE);
		int err = store_save_metadata(path, buffer_str(&announcer->to_send));

		announcer->error = announcer->error ? announcer->error : err;
		free(path);
		buffer_free(&announcer->to_send);
		uv_mutex_lock(&announcer->client.lock);
		announcer->has_files = true;
		uv_mutex_unlock(&announcer->client.lock);
	}
	return announcer->error;
}

static bool put(struct trace_announcer *of_route, struct trace_id id)
{
	struct announcer *announcer = CONTAINER_OF(of_route, struct announcer, of_route);

	uv_mutex_lock(&announcer->client.lock);

	bool is_allowed = announcement_limit_take(&announcer->limit, clock_ns(CLOCK_BOOTTIME));

	announcer->counts.over_limit += !is_allowed;
	uv_mutex_unlock(&announcer->client.lock);
	if (is_allowed)
		buffer_append_str(&announcer->to_send, STR_OF_VALUE(id));
	else
		nats_client_notify(&announcer->client);
	if (id_count(buffer_str(&announcer->to_send)) == ANNOUNCEMENT_MAX_IDS)
		save_to_send(of_route);
	return is_allowed;
}

struct trace_announcer *announcer_of_route(struct announcer *announcer)
{
	announcer->error = 0;
	return &announcer->of_route;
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

	bool has_news = announcer->has_news;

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
	if (has_news && announcer->log.opened_ns == entry.arrival_ns) {
		int64_t started_ns = store_started_ns(dir, segment);

		announcement_log_expire(dir, (started_ns ? started_ns : entry.arrival_ns) -
						     announcer->life_ns);
	}
	return err;
}

static natsStatus publish(struct announcer *announcer, struct str ids)
{
	struct nats_client *client = &announcer->client;
	/* Half of the broker's limit leaves room for the head and the broker's headers. */
	size_t max_bytes = (size_t)MAX(libnats.natsConnection_GetMaxPayload(client->connection) /
					       2 / (int64_t)sizeof(struct trace_id),
				       1) *
			   sizeof(struct trace_id);
	struct buffer message = { 0 };
	natsStatus status = NATS_OK;

	for (size_t at = 0; at < ids.len && !status; at += max_bytes) {
		message.len = 0;
		announcement_append(&message,
				    (struct str){ ids.data + at, MIN(ids.len - at, max_bytes) });
		status = libnats.js_Publish(NULL, client->js, ANNOUNCEMENT_STREAM, message.data,
					    (int)message.len, NULL, NULL);
	}
	buffer_free(&message);
	return status;
}

/* Returns whether the file is gone. */
static bool send_file(struct announcer *announcer, uint64_t number, bool is_connected)
{
	struct nats_client *client = &announcer->client;
	bool has_expired = clock_ns(CLOCK_REALTIME) - (int64_t)number > announcer->life_ns;

	if (!has_expired && !is_connected)
		return false;

	char *path = store_path(client->config->state_dir, number, STORE_TO_ANNOUNCE);
	struct buffer ids = { 0 };
	bool is_whole = store_load_metadata(path, &ids);
	natsStatus status = has_expired ? NATS_OK : publish(announcer, buffer_str(&ids));

	if (status) {
		nats_client_check(client, status);
	} else {
		unlink(path);
		uv_mutex_lock(&client->lock);
		*(has_expired ? &announcer->counts.expired : &announcer->counts.sent) +=
			id_count(buffer_str(&ids));
		announcer->counts.unreadable += !is_whole;
		uv_mutex_unlock(&client->lock);
		nats_client_notify(client);
	}
	buffer_free(&ids);
	free(path);
	return !status;
}

static bool has_given_up(struct announcer *announcer)
{
	uv_mutex_lock(&announcer->client.lock);

	bool gave_up =
		announcer->client.is_stopping && clock_monotonic_ms() >= announcer->give_up_at_ms;

	uv_mutex_unlock(&announcer->client.lock);
	return gave_up;
}

/* Returns whether it has sent all that it found. */
static bool send_files(struct announcer *announcer, bool is_connected)
{
	struct store_listing files = { 0 };
	size_t sent = 0;

	uv_mutex_lock(&announcer->client.lock);

	bool has_files = announcer->has_files;

	announcer->has_files = false;
	uv_mutex_unlock(&announcer->client.lock);
	if (has_files)
		store_list(announcer->client.config->state_dir, STORE_TO_ANNOUNCE, &files);
	while (sent < files.count && !has_given_up(announcer) &&
	       send_file(announcer, files.numbers[sent], is_connected))
		sent++;
	free(files.numbers);
	uv_mutex_lock(&announcer->client.lock);
	announcer->has_files |= sent < files.count;
	uv_mutex_unlock(&announcer->client.lock);
	return sent == files.count;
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
		announcer->counts.late += id_count(ids);
	} else {
		announcer->counts.received += id_count(ids);
		announcement_limit_observe(&announcer->limit, id_count(ids), received->stored_ns,
					   clock_ns(CLOCK_BOOTTIME));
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
		bool has_sent = send_files(announcer, is_connected);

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

static void log_count(uint64_t count, uint64_t logged, const char *what, const char *why)
{
	if (count > logged)
		log_warning("%s %s%s %s", format_count(count - logged).text, what,
			    plural_s(count - logged), why);
}

static void log_losses(struct announcer *announcer, const struct announcement_counts *counts)
{
	struct announcement_counts *logged = &announcer->logged;

	if (counts->over_limit == logged->over_limit && counts->expired == logged->expired &&
	    counts->late == logged->late && counts->missed == logged->missed &&
	    counts->unreadable == logged->unreadable)
		return;
	log_count(
		counts->over_limit, logged->over_limit, "kept trace",
		"not announced, since too many match at once; other hosts do not send their spans");
	log_count(counts->expired, logged->expired, "kept trace",
		  "not announced, since the broker was away for longer than look_back");
	log_count(counts->late, logged->late, "trace",
		  "announced longer ago than look_back; this host does not send its spans");
	log_count(counts->missed, logged->missed, "message",
		  "of announcements left the broker before this host could read them");
	log_count(counts->unreadable, logged->unreadable, "message",
		  "of announcements skipped as damaged, or from a later version of traced");
	*logged = *counts;
	announcer->log_at_ms = clock_monotonic_ms() + LOG_EVERY_MS;
}

static void on_news(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);

	uv_mutex_lock(&client->lock);

	struct announcement_counts counts = announcer->counts;
	enum step_need need = announcer->inbox.len >= INBOX_BYTES ? STEP_AT_ONCE
			      : announcer->has_news               ? STEP_AFTER_PAUSE
								  : STEP_NOT_NEEDED;

	uv_mutex_unlock(&client->lock);
	if (!announcer->output || clock_monotonic_ms() >= announcer->log_at_ms)
		log_losses(announcer, &counts);
	if (announcer->output && need > announcer->output->step_need) {
		announcer->output->step_need = need;
		announcer->context->on_due(announcer->context);
	}
}

static void on_closed(struct nats_client *client)
{
	struct announcer *announcer = CONTAINER_OF(client, struct announcer, client);

	output_context_note_stopped(announcer->context);
	buffer_free(&announcer->to_send);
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
	announcer->of_route = (struct trace_announcer){ put, save_to_send };
	announcer->has_files = true;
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
	const struct announcement_counts *counts = &announcer->counts;

	uv_mutex_lock(&announcer->client.lock);
	nats_client_describe(&announcer->client, status);
	json_put_count(status, "sent", counts->sent);
	json_put_count(status, "received", counts->received);
	json_put_count(status, "left_out", counts->over_limit + counts->expired);
	json_put_count(status, "late", counts->late);
	json_put_count(status, "batches_missed", counts->missed + counts->unreadable);
	uv_mutex_unlock(&announcer->client.lock);
}
