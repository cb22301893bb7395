#include "daemon/fleet/collector.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/fleet/consumers.h"
#include "daemon/fleet/fleet.h"
#include "daemon/fleet/host_marks.h"
#include "daemon/log.h"
#include "lib/base/alloc.h"

#define CHECK_EVERY_MS 10000
/* Long enough for a lapsed request to be gone, so that only another collector makes two. */
#define PULL_AGAIN_MS (PULL_LAPSES_MS + 100)

/* A message goes round these, and whoever is named next owns it. */
enum stage {
	STAGE_EMPTY,     /* libnats fills it */
	STAGE_DELIVERED, /* the loop reads it */
	STAGE_SPOOLING,  /* the loop waits for the disk */
	STAGE_SAFE,      /* the thread acknowledges it */
	STAGE_REFUSED,   /* the thread leaves it with the broker */
};

struct partition {
	struct collector *collector;
	struct intake_waiter for_disk;
	uint64_t pull_at_ms; /* the thread's */

	/* Under the lock. */
	enum stage stage;
	natsMsg *message;
	uint64_t backlog;
	int64_t stored_ns; /* of the latest message */
	bool is_shared;
};

struct collector {
	struct link link;
	struct fleet *fleet;
	struct partition partitions[FLEET_PARTITIONS];

	/* The thread's. */
	natsSubscription *subscription;
	natsInbox *inbox;
	uint64_t check_at_ms;

	bool is_subscribed, wants_check, has_checked; /* under the lock */

	/* The loop's. */
	struct parcel parcel;
	struct intake_waiter for_room;
	unsigned turn;
	bool is_paused, has_logged_sharing;
	struct log_limit version_log;
	uint64_t parcels, bytes, repeats;
};

#define EACH_PARTITION(index, collector)                                 \
	for (unsigned(index) = 0; (index) < FLEET_PARTITIONS; (index)++) \
		if ((collector)->link.broker->partitions >> (index)&1)

static enum stage stage_of(struct partition *partition)
{
	uv_mutex_lock(&partition->collector->link.lock);

	enum stage stage = partition->stage;

	uv_mutex_unlock(&partition->collector->link.lock);
	return stage;
}

static void set_stage(struct partition *partition, enum stage stage)
{
	uv_mutex_lock(&partition->collector->link.lock);
	partition->stage = stage;
	if (stage == STAGE_SAFE)
		partition->backlog -= partition->backlog > 0;
	uv_mutex_unlock(&partition->collector->link.lock);
	if (stage >= STAGE_SAFE)
		link_wake(&partition->collector->link);
}

/* On a thread of libnats. One that comes while another is held is delivered again later. */
static void on_message(natsConnection *connection, natsSubscription *subscription, natsMsg *message,
		       void *context)
{
	struct collector *collector = context;
	struct delivery delivery;
	bool is_delivery = consumer_describe(message, &delivery);
	struct partition *partition = &collector->partitions[is_delivery ? delivery.partition : 0];
	const char *status = "";

	(void)connection, (void)subscription;
	natsMsgHeader_Get(message, "Status", &status);
	uv_mutex_lock(&collector->link.lock);
	if (is_delivery && partition->stage == STAGE_EMPTY) {
		partition->stage = STAGE_DELIVERED;
		partition->message = message;
		partition->backlog = 1 + delivery.more;
		partition->stored_ns = delivery.stored_ns;
		link_notify(&collector->link);
	} else {
		collector->wants_check |= !is_delivery && status && strcmp(status, "408") != 0;
		natsMsg_Destroy(message);
	}
	uv_mutex_unlock(&collector->link.lock);
}

static void on_unsubscribed(void *context)
{
	struct collector *collector = context;

	uv_mutex_lock(&collector->link.lock);
	collector->is_subscribed = false;
	uv_cond_signal(&collector->link.wake);
	uv_mutex_unlock(&collector->link.lock);
}

/* Returns once libnats can no longer call on_message(). */
static void unsubscribe(struct collector *collector)
{
	natsSubscription_Destroy(collector->subscription);
	collector->subscription = NULL;
	uv_mutex_lock(&collector->link.lock);
	while (collector->is_subscribed)
		uv_cond_wait(&collector->link.wake, &collector->link.lock);
	uv_mutex_unlock(&collector->link.lock);
}

static bool subscribe(struct collector *collector)
{
	struct link *link = &collector->link;

	if (natsSubscription_IsValid(collector->subscription))
		return true;
	unsubscribe(collector);

	natsStatus status = natsConnection_Subscribe(&collector->subscription, link->connection,
						     collector->inbox, on_message, collector);

	if (status)
		return link_check(link, status);
	uv_mutex_lock(&link->lock);
	collector->is_subscribed = true;
	uv_mutex_unlock(&link->lock);
	if (natsSubscription_SetOnCompleteCB(collector->subscription, on_unsubscribed, collector))
		on_unsubscribed(collector);
	return true;
}

static bool check_consumer(struct collector *collector, unsigned index)
{
	struct partition *partition = &collector->partitions[index];
	struct consumer_state state;

	if (!consumer_find(&collector->link, index, &state))
		return false;
	uv_mutex_lock(&collector->link.lock);
	partition->backlog = state.backlog;
	partition->is_shared = state.is_shared;
	uv_mutex_unlock(&collector->link.lock);
	return true;
}

/* Returns when it next has something to do without being woken. */
static uint64_t serve(struct collector *collector, unsigned index, bool pulls)
{
	struct partition *partition = &collector->partitions[index];
	enum stage stage = stage_of(partition);

	if (stage >= STAGE_SAFE) {
		if (stage == STAGE_SAFE && collector->link.connection)
			consumer_acknowledge(&collector->link, partition->message);
		natsMsg_Destroy(partition->message);
		partition->message = NULL;
		partition->pull_at_ms = 0;
		set_stage(partition, stage = STAGE_EMPTY);
	}
	if (stage != STAGE_EMPTY || !pulls)
		return UINT64_MAX;
	if (partition->pull_at_ms <= link_now_ms()) {
		consumer_pull(&collector->link, index, collector->inbox);
		partition->pull_at_ms = link_now_ms() + PULL_AGAIN_MS;
	}
	return partition->pull_at_ms;
}

/* Makes the stream and the consumers, at first and whenever they may have gone. */
static void check_broker(struct collector *collector)
{
	struct link *link = &collector->link;
	bool is_well = link_find_stream(link);

	EACH_PARTITION(index, collector)
	{
		is_well = is_well && !link_is_stopping(link) && check_consumer(collector, index);
		if (is_well && !collector->check_at_ms)
			collector->partitions[index].pull_at_ms = 0;
		serve(collector, index, is_well);
	}
	if (is_well)
		link_check(link, NATS_OK);
	collector->check_at_ms = link_now_ms() + (is_well ? CHECK_EVERY_MS : LINK_RETRY_MS);
	uv_mutex_lock(&link->lock);
	collector->has_checked = true;
	uv_mutex_unlock(&link->lock);
	link_notify(link);
}

static void run(struct link *link)
{
	struct collector *collector = CONTAINER_OF(link, struct collector, link);

	natsInbox_Create(&collector->inbox);
	while (!link_is_stopping(link)) {
		bool is_ready = link_connect(link) && subscribe(collector);

		uv_mutex_lock(&link->lock);
		if (collector->wants_check)
			collector->check_at_ms =
				MIN(collector->check_at_ms, link_now_ms() + LINK_RETRY_MS);
		collector->wants_check = false;
		uv_mutex_unlock(&link->lock);
		if (!is_ready)
			collector->check_at_ms = 0;
		else if (collector->check_at_ms <= link_now_ms())
			check_broker(collector);

		uint64_t due_ms = is_ready ? collector->check_at_ms : link_now_ms() + LINK_RETRY_MS;

		EACH_PARTITION(index, collector)
		{
			uint64_t next_ms = serve(collector, index, is_ready);

			due_ms = MIN(due_ms, next_ms);
		}

		uint64_t now_ms = link_now_ms();

		link_sleep(link, due_ms - MIN(now_ms, due_ms));
	}
	unsubscribe(collector);
	EACH_PARTITION(index, collector)
	serve(collector, index, false);
	if (link->connection &&
	    natsConnection_Status(link->connection) == NATS_CONN_STATUS_CONNECTED)
		natsConnection_FlushTimeout(link->connection, LINK_TIMEOUT_MS);
	natsInbox_Destroy(collector->inbox);
}

static void on_spooled(struct intake_waiter *waiter)
{
	set_stage(CONTAINER_OF(waiter, struct partition, for_disk), STAGE_SAFE);
}

static void take(struct collector *collector, struct partition *partition)
{
	struct intake *intake = collector->fleet->intake;
	struct str bytes = { natsMsg_GetData(partition->message),
			     (size_t)natsMsg_GetDataLength(partition->message) };
	int err = parcel_open(&collector->parcel, bytes);

	if (err == -EPROTONOSUPPORT) {
		log_limited(
			&collector->version_log,
			"a host forwards with a later version of traced; its partition waits until this collector is upgraded");
		set_stage(partition, STAGE_REFUSED);
		return;
	}
	if (err)
		intake_reject_parcel(intake, collector->link.broker->shown);
	else
		collector->repeats += !intake_take_parcel(intake, &collector->parcel);
	collector->parcels++;
	collector->bytes += bytes.len;
	set_stage(partition, STAGE_SPOOLING);
	intake_wait_for_disk(intake, &partition->for_disk);
}

static void log_sharing(struct collector *collector, unsigned index)
{
	uv_mutex_lock(&collector->link.lock);
	if (collector->partitions[index].is_shared && !collector->has_logged_sharing) {
		log_warning(
			"another collector takes partition %u too, which splits a host's events between the two; give each its own \"partitions\"",
			index);
		collector->has_logged_sharing = true;
	}
	uv_mutex_unlock(&collector->link.lock);
}

/* While the intake is full, the partition that was left waiting is the first to go on. */
static void on_news(struct link *link)
{
	struct collector *collector = CONTAINER_OF(link, struct collector, link);
	struct intake *intake = collector->fleet->intake;

	for (unsigned left = FLEET_PARTITIONS; left && !collector->is_paused; left--) {
		struct partition *partition = &collector->partitions[collector->turn];

		if (stage_of(partition) == STAGE_DELIVERED) {
			if (intake_is_full(intake)) {
				intake_wait_for_room(intake, &collector->for_room);
				return;
			}
			take(collector, partition);
		}
		log_sharing(collector, collector->turn);
		collector->turn = (collector->turn + 1) % FLEET_PARTITIONS;
	}
}

static void on_room(struct intake_waiter *waiter)
{
	link_notify(&CONTAINER_OF(waiter, struct collector, for_room)->link);
}

static void on_closed(struct link *link)
{
	struct collector *collector = CONTAINER_OF(link, struct collector, link);

	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		natsMsg_Destroy(collector->partitions[index].message);
	parcel_free(&collector->parcel);
	fleet_link_closed(collector->fleet);
	free(collector);
}

struct collector *collector_start(struct fleet *fleet, struct config *config,
				  const struct broker *broker)
{
	static const struct link_ops ops = { "collect from", "batches wait there", run, on_news,
					     on_closed };
	struct collector *collector = must_alloc(sizeof(*collector));

	collector->fleet = fleet;
	collector->for_room.wake = on_room;
	list_init(&collector->for_room.link);
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++) {
		struct partition *partition = &collector->partitions[index];

		partition->collector = collector;
		partition->for_disk.wake = on_spooled;
		list_init(&partition->for_disk.link);
	}
	link_start(&collector->link, &ops, fleet->loop, config, broker);
	return collector;
}

const struct broker *collector_broker(const struct collector *collector)
{
	return collector->link.broker;
}

/* Hold the lock. `oldest_ns` is 0 if nothing is known to wait. */
static uint64_t count_backlog(const struct collector *collector, int64_t *oldest_ns)
{
	uint64_t count = 0;

	*oldest_ns = 0;
	EACH_PARTITION(index, collector)
	{
		const struct partition *partition = &collector->partitions[index];

		count += partition->backlog;
		if (partition->backlog && partition->stored_ns)
			*oldest_ns = *oldest_ns ? MIN(*oldest_ns, partition->stored_ns)
						: partition->stored_ns;
	}
	return count;
}

bool collector_has_backlog(struct collector *collector)
{
	uv_mutex_lock(&collector->link.lock);

	bool has_backlog = !*collector->link.problem &&
			   (!collector->has_checked || count_backlog(collector, &(int64_t){ 0 }));

	uv_mutex_unlock(&collector->link.lock);
	return has_backlog;
}

void collector_pause(struct collector *collector)
{
	collector->is_paused = true;
	list_remove(&collector->for_room.link);
}

void collector_stop(struct collector *collector)
{
	collector_pause(collector);
	for (unsigned index = 0; index < FLEET_PARTITIONS; index++)
		list_remove(&collector->partitions[index].for_disk.link);
	link_stop(&collector->link);
}

void collector_describe(struct collector *collector, struct json_object *status)
{
	struct json_object *partitions = json_put(status, "partitions", json_object_new_array());
	int64_t oldest_ns;

	EACH_PARTITION(index, collector)
	json_object_array_add(partitions, json_object_new_uint64(index));
	uv_mutex_lock(&collector->link.lock);
	link_describe(&collector->link, status);
	json_put_count(status, "backlog_batches", count_backlog(collector, &oldest_ns));
	uv_mutex_unlock(&collector->link.lock);
	fleet_put_lag(status, oldest_ns);
	json_put_count(status, "batches_received", collector->parcels);
	json_put_count(status, "batches_repeated", collector->repeats);
	json_put_count(status, "bytes_received", collector->bytes);
}
