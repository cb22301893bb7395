#include "daemon/sources/nats/puller.h"

#include "daemon/base/clock.h"
#include "lib/base/alloc.h"

#define STATUS_LAPSED "408"
#define CHECK_EVERY_MS 10000
#define SPOOL_WAIT_MS 5000
/* Long enough for a lapsed request to be gone, so that only another collector makes two. */
#define PULL_AGAIN_MS (PULL_LAPSES_MS + 100)
/* By then even a message that a dead collector held has come again. */
#define STUCK_AFTER_MS (ACK_WAIT_MS + 2 * PULL_AGAIN_MS)

enum stage puller_stage(struct puller *puller, unsigned index)
{
	uv_mutex_lock(&puller->client.lock);

	enum stage stage = puller->partitions[index].stage;

	uv_mutex_unlock(&puller->client.lock);
	return stage;
}

void puller_set_stage(struct puller *puller, unsigned index, enum stage stage)
{
	struct partition *partition = &puller->partitions[index];

	uv_mutex_lock(&puller->client.lock);
	partition->stage = stage;
	if (stage == STAGE_SAFE)
		partition->backlog -= partition->backlog > 0;
	uv_mutex_unlock(&puller->client.lock);
	if (stage >= STAGE_SAFE)
		nats_client_wake(&puller->client);
}

struct str puller_message(const struct puller *puller, unsigned index)
{
	const natsMsg *message = puller->partitions[index].message;

	return (struct str){ libnats.natsMsg_GetData(message),
			     (size_t)libnats.natsMsg_GetDataLength(message) };
}

uint64_t puller_backlog(const struct puller *puller, int64_t *oldest_ns)
{
	uint64_t count = 0;

	*oldest_ns = 0;
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		const struct partition *partition = &puller->partitions[index];

		count += partition->backlog;
		if (partition->backlog && partition->stored_ns)
			*oldest_ns = *oldest_ns ? MIN(*oldest_ns, partition->stored_ns)
						: partition->stored_ns;
	}
	return count;
}

/* Runs on a thread of libnats. A message for a partition that holds one is delivered again later.
 */
static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
		       void *context)
{
	struct puller *puller = context;
	struct message_info delivery;
	bool is_delivery = consumer_describe(message, &delivery);
	struct partition *partition = &puller->partitions[is_delivery ? delivery.partition : 0];
	const char *status = "";

	(void)connection, (void)subscription;
	if (!is_delivery)
		libnats.natsMsgHeader_Get(message, "Status", &status);
	uv_mutex_lock(&puller->client.lock);
	if (is_delivery && partition->stage == STAGE_EMPTY) {
		partition->stage = STAGE_DELIVERED;
		partition->message = message;
		partition->backlog = 1 + delivery.more;
		partition->stored_ns = delivery.stored_ns;
		nats_client_notify(&puller->client);
	} else {
		/* Any notice but that a request has lapsed may mean that a consumer is gone. */
		puller->wants_check |= !is_delivery && status && strcmp(status, STATUS_LAPSED) != 0;
		libnats.natsMsg_Destroy(message);
	}
	uv_mutex_unlock(&puller->client.lock);
}

static void on_unsubscribed(void *context)
{
	struct puller *puller = context;

	uv_mutex_lock(&puller->client.lock);
	puller->is_subscribed = false;
	uv_cond_signal(&puller->client.wake);
	uv_mutex_unlock(&puller->client.lock);
}

/* Returns once libnats can no longer call on_message(). */
static void unsubscribe(struct puller *puller)
{
	libnats.natsSubscription_Destroy(puller->subscription);
	puller->subscription = NULL;
	uv_mutex_lock(&puller->client.lock);
	while (puller->is_subscribed)
		uv_cond_wait(&puller->client.wake, &puller->client.lock);
	uv_mutex_unlock(&puller->client.lock);
}

static int subscribe(struct puller *puller)
{
	struct nats_client *client = &puller->client;

	if (libnats.natsSubscription_IsValid(puller->subscription))
		return 0;
	unsubscribe(puller);
	puller->check_at_ms = 0;

	natsStatus status = libnats.natsConnection_Subscribe(
		&puller->subscription, client->connection, puller->inbox, on_message, puller);

	if (status)
		return nats_client_check(client, status);
	uv_mutex_lock(&client->lock);
	puller->is_subscribed = true;
	uv_mutex_unlock(&client->lock);
	if (libnats.natsSubscription_SetOnCompleteCB(puller->subscription, on_unsubscribed, puller))
		on_unsubscribed(puller);
	return 0;
}

/* Releases a message that the loop has finished with. The next one may arrive right after the
 * acknowledgement, so the partition is emptied first. */
static void settle(struct puller *puller, unsigned index)
{
	struct partition *partition = &puller->partitions[index];
	enum stage stage = puller_stage(puller, index);

	if (stage < STAGE_SAFE)
		return;

	natsMsg *message = partition->message;

	partition->message = NULL;
	partition->pull_at_ms = 0;
	puller_set_stage(puller, index, STAGE_EMPTY);
	if (stage == STAGE_SAFE && puller->client.connection) {
		consumer_acknowledge(&puller->client, message);
		free(puller->last_ack_subject);
		puller->last_ack_subject = must_strdup(libnats.natsMsg_GetReply(message));
		partition->acknowledged_at_ms = clock_monotonic_ms();
	}
	libnats.natsMsg_Destroy(message);
}

/* Returns when it next has something to do without being woken. */
static uint64_t serve(struct puller *puller, unsigned index, bool pulls)
{
	struct partition *partition = &puller->partitions[index];

	settle(puller, index);
	if (!pulls || !puller_takes(puller, index) || puller_stage(puller, index) != STAGE_EMPTY)
		return UINT64_MAX;
	if (partition->pull_at_ms <= clock_monotonic_ms()) {
		consumer_pull(&puller->client, index, puller->inbox);
		partition->pull_at_ms = clock_monotonic_ms() + PULL_AGAIN_MS;
	}
	return partition->pull_at_ms;
}

/* Returns how long a condition has been true, and keeps its start in `since_ms`. */
static uint64_t lasted_ms(uint64_t *since_ms, bool is_so)
{
	uint64_t now_ms = clock_monotonic_ms();

	*since_ms = !is_so ? 0 : *since_ms ? *since_ms : now_ms;
	return is_so ? now_ms - *since_ms : 0;
}

/* The new consumer starts at the oldest message. One that comes twice is recognised as a repeat. */
static bool remake(struct puller *puller, unsigned index)
{
	struct partition *partition = &puller->partitions[index];

	if (consumer_remake(&puller->client, index) < 0)
		return false;
	partition->stuck_since_ms = partition->pull_at_ms = 0;
	partition->remade_at = partition->state.done_up_to;
	partition->state = (struct consumer_state){ 0 };
	uv_mutex_lock(&puller->client.lock);
	partition->was_remade = true;
	uv_mutex_unlock(&puller->client.lock);
	return true;
}

/* A server that is killed may have deleted a message and not yet noted its acknowledgement. Its
 * consumer then waits for that, and delivers nothing. */
static bool check_consumer(struct puller *puller, unsigned index)
{
	struct partition *partition = &puller->partitions[index];
	/* The broker's count may not yet reflect an acknowledgement that is on its way. */
	bool is_settled =
		clock_monotonic_ms() - partition->acknowledged_at_ms > NATS_CLIENT_RETRY_MS;
	struct consumer_state state;

	if (consumer_find(&puller->client, index, &state) < 0)
		return false;
	if (state.deliveries != partition->state.deliveries)
		partition->stuck_since_ms = 0;
	partition->state = state;
	uv_mutex_lock(&puller->client.lock);

	bool is_stuck =
		lasted_ms(&partition->stuck_since_ms,
			  state.backlog && partition->stage == STAGE_EMPTY) >= STUCK_AFTER_MS;

	if (is_settled && partition->stage != STAGE_SAFE)
		partition->backlog = state.backlog;
	/* Requests of our own overlap too, for a moment, when the broker has been held up. */
	partition->is_shared |=
		lasted_ms(&partition->shared_since_ms, state.is_shared && !partition->is_shared) >=
		PULL_AGAIN_MS;
	uv_mutex_unlock(&puller->client.lock);
	return !is_stuck || remake(puller, index);
}

static bool is_passed(const struct puller *puller, unsigned index, uint64_t message)
{
	return index < FLEET_PARTITIONS && message &&
	       message <= puller->partitions[index].state.done_up_to;
}

/* A server that is killed may also get back messages that it had deleted, or use the number of one
 * again. Their consumer is past them, so they would stay for ever. The consumer is replaced once.
 * If the new one skips the message too, it is deleted. Returns whether to check again soon. */
static bool check_oldest(struct puller *puller)
{
	uint64_t oldest = puller->client.oldest_message;
	bool may_be_passed = false;

	if (oldest != puller->leftover)
		puller->leftover_since_ms = 0;
	puller->leftover = oldest;
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		may_be_passed |= is_passed(puller, index, oldest);
	if (!may_be_passed)
		return false;

	unsigned index = consumer_of_message(&puller->client, oldest);
	bool is_leftover = is_passed(puller, index, oldest);

	if (lasted_ms(&puller->leftover_since_ms, is_leftover) < PULL_AGAIN_MS)
		return is_leftover;
	if (oldest <= puller->partitions[index].remade_at)
		libnats.js_DeleteMsg(puller->client.js, STREAM_NAME, oldest, NULL, NULL);
	else
		remake(puller, index);
	return true;
}

/* Pulls and acknowledgements get no reply, so a denial is over only if the broker has had both
 * again without objecting. The pulls have just been sent. */
static natsStatus retry_permissions(struct puller *puller)
{
	if (puller->last_ack_subject)
		consumer_report_progress(&puller->client, puller->last_ack_subject);
	return libnats.natsConnection_FlushTimeout(puller->client.connection,
						   NATS_CLIENT_TIMEOUT_MS);
}

/* Makes the stream and the consumers, at first and whenever they may have gone. */
static void check_broker(struct puller *puller)
{
	struct nats_client *client = &puller->client;
	uint64_t start_ms = clock_monotonic_ms(), again_ms = CHECK_EVERY_MS;
	bool is_well = nats_client_find_stream(client) == 0;

	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		struct partition *partition = &puller->partitions[index];

		if (!puller_takes(puller, index))
			continue;
		/* Requests do not outlive a connection, and nothing could come without one. */
		if (!puller->check_at_ms)
			partition->pull_at_ms = partition->stuck_since_ms = 0;
		is_well = is_well && !nats_client_is_stopping(client) &&
			  check_consumer(puller, index);
		if (!is_well)
			partition->stuck_since_ms = partition->shared_since_ms = 0;
		if (partition->stuck_since_ms || partition->shared_since_ms)
			again_ms = PULL_AGAIN_MS;
		serve(puller, index, is_well);
	}
	if (is_well && check_oldest(puller))
		again_ms = PULL_AGAIN_MS;
	/* While one consumer does not answer, the others still get half of the time. */
	if (is_well)
		nats_client_check(client, nats_client_is_denied(client) ? retry_permissions(puller)
									: NATS_OK);
	else
		again_ms = MAX(NATS_CLIENT_RETRY_MS, clock_monotonic_ms() - start_ms);
	puller->check_at_ms = clock_monotonic_ms() + again_ms;
	uv_mutex_lock(&client->lock);
	puller->has_checked = true;
	uv_mutex_unlock(&client->lock);
	nats_client_notify(client);
}

/* Does the work that is due, and returns the time of the next call. */
static uint64_t take_turn(struct puller *puller)
{
	struct nats_client *client = &puller->client;
	bool is_ready = nats_client_connect(client) == 0 && subscribe(puller) == 0;

	uv_mutex_lock(&client->lock);
	if (puller->wants_check)
		puller->check_at_ms =
			MIN(puller->check_at_ms, clock_monotonic_ms() + NATS_CLIENT_RETRY_MS);
	puller->wants_check = false;
	uv_mutex_unlock(&client->lock);
	if (!is_ready)
		puller->check_at_ms = 0;
	else if (puller->check_at_ms <= clock_monotonic_ms())
		check_broker(puller);

	uint64_t due_ms =
		is_ready ? puller->check_at_ms : clock_monotonic_ms() + NATS_CLIENT_RETRY_MS;

	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		uint64_t next_ms = serve(puller, index, is_ready);

		due_ms = MIN(due_ms, next_ms);
	}
	return due_ms;
}

static bool is_spooling(struct puller *puller)
{
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		if (puller_stage(puller, index) == STAGE_SPOOLING)
			return true;
	return false;
}

/* What is in the spool and not acknowledged would be written again by a partition's next collector.
 */
static void wait_for_spool(struct puller *puller)
{
	uint64_t deadline_ms = clock_monotonic_ms() + SPOOL_WAIT_MS;

	while (is_spooling(puller) && clock_monotonic_ms() < deadline_ms)
		nats_client_sleep(&puller->client, NATS_CLIENT_RETRY_MS);
}

void puller_run(struct nats_client *client)
{
	struct puller *puller = CONTAINER_OF(client, struct puller, client);

	puller->inbox = nats_client_new_inbox(client);
	while (!nats_client_is_stopping(client)) {
		uint64_t due_ms = take_turn(puller), now_ms = clock_monotonic_ms();

		nats_client_sleep(client, due_ms - MIN(now_ms, due_ms));
	}
	unsubscribe(puller);
	wait_for_spool(puller);
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		settle(puller, index);
	if (client->connection &&
	    libnats.natsConnection_Status(client->connection) == NATS_CONN_STATUS_CONNECTED)
		libnats.natsConnection_FlushTimeout(client->connection, NATS_CLIENT_TIMEOUT_MS);
	free(puller->inbox);
}

void puller_free(struct puller *puller)
{
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		libnats.natsMsg_Destroy(puller->partitions[index].message);
	free(puller->last_ack_subject);
}
